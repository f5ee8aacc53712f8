/* request.c - the request as bytes: NAME=VALUE records, each ended by a NUL. */
#include "common/base/descriptors.h"
#include "common/base/process.h"
#include "common/launch/request.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_SCRIPT_BYTES (4 << 20)
#define MAX_NUMBER (1 << 22) /* the kernel's limit for a process ID */

enum field_type { FIELD_TEXT, FIELD_NUMBER, FIELD_FLAG, FIELD_LIST };

static const struct field {
    const char *name;
    enum field_type type;
    size_t offset;
} fields[] = {
/* clang-format off */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): offsetof takes a bare member. */
#define FIELD(group, name, type) {#name, FIELD_##type, offsetof(struct request, group.name)}
    /* clang-format on */
    FIELD(layout, rank, NUMBER),
    FIELD(layout, world_size, NUMBER),
    FIELD(layout, node, NUMBER),
    FIELD(layout, node_count, NUMBER),
    FIELD(layout, pid, NUMBER),
    FIELD(layout, local_id, NUMBER),
    FIELD(layout, local_ranks, TEXT),
    FIELD(layout, node_name, TEXT),
    FIELD(layout, node_list, TEXT),
    FIELD(layout, heterogeneous, FLAG),
    FIELD(rendezvous, secret, TEXT),
    FIELD(rendezvous, coordinator_host, TEXT),
    FIELD(rendezvous, coordinator_port, NUMBER),
    FIELD(rendezvous, use_pmix, FLAG),
    FIELD(rendezvous, supervisor_host, TEXT),
    FIELD(rendezvous, supervisor_port, NUMBER),
    FIELD(rendezvous, alarm_token, TEXT),
    FIELD(grant, node_cpus, NUMBER),
    FIELD(grant, cpus, TEXT),
    FIELD(origin, container, TEXT),
    FIELD(grant, step_gpus, TEXT),
    FIELD(grant, gpu_ids, TEXT),
    FIELD(grant, other_gpus, TEXT),
    FIELD(grant, free_gpus, FLAG),
    FIELD(grant, fixed_cpus, FLAG),
    FIELD(origin, batch, FLAG),
    FIELD(origin, utility, FLAG),
    FIELD(origin, by_default, FLAG),
    FIELD(origin, by_ddp_run, FLAG),
    FIELD(origin, quiet, FLAG),
    FIELD(origin, watched, FLAG),
    FIELD(origin, by_doctor, FLAG),
    FIELD(origin, only_checks, FLAG),
    FIELD(origin, inside_job, FLAG),
    FIELD(origin, attached, FLAG),
    FIELD(slurm, job, TEXT),
    FIELD(slurm, step, TEXT),
    FIELD(slurm, check_cache_path, TEXT),
    FIELD(slurm, kill_on_bad_exit, FLAG),
    FIELD(slurm, supervisor_ends, FLAG),
    FIELD(slurm, restarts, FLAG),
    FIELD(slurm, recovers, FLAG),
    FIELD(slurm, any_nodes, FLAG),
    FIELD(slurm, wait, NUMBER),
    FIELD(slurm, kill_wait, NUMBER),
    FIELD(starter, version, TEXT),
    FIELD(starter, program, TEXT),
    FIELD(starter, agent, TEXT),
    FIELD(starter, host_root, TEXT),
    FIELD(starter, tap, TEXT),
    FIELD(starter, parent_pid, NUMBER),
    {"argv", FIELD_LIST, offsetof(struct request, argv)},
    {"env", FIELD_LIST, offsetof(struct request, env)},
#undef FIELD
};

static void put(struct text *out, const char *name, const char *value)
{
    text_append(out, name, strlen(name));
    text_append(out, "=", 1);
    text_append(out, value ? value : "", value ? strlen(value) + 1 : 1);
}

static void encode_field(const struct field *field, const void *member, struct text *out)
{
    if (field->type == FIELD_TEXT) {
        put(out, field->name, *(const char *const *)member);
    } else if (field->type == FIELD_LIST) {
        const struct strlist *list = member;
        for (size_t i = 0; i < list->count; i++)
            put(out, field->name, list->items[i]);
    } else {
        long number = field->type == FIELD_FLAG ? *(const bool *)member : *(const long *)member;
        text_printf(out, "%s=%ld", field->name, number);
        text_append(out, "", 1);
    }
}

void request_encode(const struct request *request, struct text *out)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        encode_field(&fields[i], (const char *)request + fields[i].offset, out);
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        if (*request->options.text[id]) {
            text_printf(out, "option=");
            put(out, option_names(id)->setting, request->options.text[id]);
        }
    }
}

static bool decode_field(const struct field *field, void *member, const char *value)
{
    switch (field->type) {
    case FIELD_TEXT:
        *(const char **)member = value;
        return true;
    case FIELD_LIST:
        strlist_add(member, value);
        return true;
    case FIELD_FLAG:
        *(bool *)member = strcmp(value, "1") == 0;
        return true;
    default:
        return text_to_long(value, 0, MAX_NUMBER, member);
    }
}

static bool decode_record(struct request *request, const char *record)
{
    char error[OPTION_ERROR_SIZE];
    const char *value = text_after(record, "option=");
    if (value)
        return options_set_site(&request->options, value, error);
    if ((value = text_after(record, "env="))) { /* most are */
        strlist_add(&request->env, value);
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if ((value = text_after(record, fields[i].name)) && *value == '=')
            return decode_field(&fields[i], (char *)request + fields[i].offset, value + 1);
    return false;
}

bool request_decode(struct request *request, const char *bytes, size_t length)
{
    memset(request, 0, sizeof(*request));
    options_init(&request->options);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].type == FIELD_TEXT)
            decode_field(&fields[i], (char *)request + fields[i].offset, "");
    if (length == 0 || length > REQUEST_MAX_BYTES || bytes[length - 1] != '\0')
        return false;
    request->storage = memcpy(must_calloc(length, 1), bytes, length);
    bool valid = true;
    for (size_t at = 0; at < length; at += strlen(request->storage + at) + 1)
        valid &= decode_record(request, request->storage + at);
    return valid && *request->rendezvous.secret &&
           request->layout.rank < request->layout.world_size &&
           request->layout.world_size <= REQUEST_MAX_RANKS &&
           request->layout.node < request->layout.node_count &&
           request->layout.node_count <= REQUEST_MAX_NODES &&
           request->layout.local_id < REQUEST_MAX_LOCAL_TASKS &&
           request->rendezvous.coordinator_port <= 65535;
}

int request_to_file(const struct request *request)
{
    struct text bytes = {0};
    request_encode(request, &bytes);
    int fd = descriptors_make_file("ddp-request", bytes.data, bytes.length);
    free(bytes.data);
    return fd;
}

bool request_from_file(struct request *request, int fd)
{
    struct text bytes = {0};
    if (lseek(fd, 0, SEEK_SET) == 0)
        text_read_fd(fd, REQUEST_MAX_BYTES + 1, &bytes);
    bool valid = request_decode(request, bytes.data, bytes.length);
    free(bytes.data);
    return valid;
}

void request_clear(struct request *request)
{
    strlist_clear(&request->argv);
    strlist_clear(&request->env);
    free(request->storage);
    request->storage = NULL;
}

struct launch_mode_input request_launch_mode_input(const struct request *request)
{
    char *const *env = request->env.items;
    struct launch_mode_input input = {
        .mode = request->options.env,
        .batch = request->origin.batch,
        .checks_only = request->options.checks_only,
        .utility = request->origin.utility,
        .holds_gpus =
            (request->grant.gpu_ids && *request->grant.gpu_ids) || request->grant.free_gpus,
        .submitit = env_get(env, "SUBMITIT_EXECUTOR") != NULL,
    };
    if (request->argv.count == 0)
        return input;
    input.command = command_classify(request->argv.items);
    input.brief = command_is_brief(&input.command);

    char *path = process_find(request->argv.items[0], env_get(env, "PATH"));
    char *coordinator =
        path ? text_read_file(path, request->origin.batch ? MAX_SCRIPT_BYTES : 256) : NULL;
    if (coordinator && input.command.kind == COMMAND_PROGRAM &&
        command_is_shell_script(coordinator))
        input.command.kind = COMMAND_SHELL;
    input.compiled = coordinator && text_after(coordinator, ELFMAG) &&
                     input.command.kind == COMMAND_PROGRAM &&
                     input.command.argv == request->argv.items && !input.brief;
    if (request->origin.batch)
        input.script = coordinator ? command_scan_script(coordinator) : SCRIPT_STEPS;
    free(coordinator);
    free(path);
    return input;
}

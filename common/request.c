/* request.c - the request as bytes: NAME=VALUE records, each ended by a NUL. */
#include "common/request.h"
#include "common/process.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SCRIPT_BYTES (4 << 20)

enum field_type { FIELD_TEXT, FIELD_NUMBER, FIELD_FLAG, FIELD_LIST };

static const struct field {
    const char *name;
    enum field_type type;
    size_t offset;
} fields[] = {
#define FIELD(name, type)                                   \
    {                                                       \
#name, FIELD_##type, offsetof(struct request, name) \
    }
    FIELD(secret, TEXT),        FIELD(rank, NUMBER),       FIELD(world_size, NUMBER),
    FIELD(node, NUMBER),        FIELD(node_count, NUMBER), FIELD(local_id, NUMBER),
    FIELD(local_ranks, TEXT),   FIELD(node_name, TEXT),    FIELD(node_list, TEXT),
    FIELD(head_host, TEXT),     FIELD(head_port, NUMBER),  FIELD(node_cpus, NUMBER),
    FIELD(step_gpus, TEXT),     FIELD(gpu_ids, TEXT),      FIELD(free_gpus, FLAG),
    FIELD(fixed_cpus, FLAG),    FIELD(batch, FLAG),        FIELD(utility, FLAG),
    FIELD(by_default, FLAG),    FIELD(use_pmix, FLAG),     FIELD(kill_on_bad_exit, FLAG),
    FIELD(job, TEXT),           FIELD(step, TEXT),         FIELD(slurm_bin, TEXT),
    FIELD(memo_path, TEXT),     FIELD(by_ddp_run, FLAG),   FIELD(quiet, FLAG),
    FIELD(heterogeneous, FLAG), FIELD(argv, LIST),         FIELD(env, LIST),
#undef FIELD
};

static void put(struct text *out, const char *name, const char *value)
{
    text_printf(out, "%s=%s", name, value ? value : "");
    text_append(out, "", 1);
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
        return text_to_long(value, 0, REQUEST_MAX_RANKS, member);
    }
}

static bool decode_record(struct request *request, const char *record)
{
    char error[OPTION_ERROR_SIZE];
    const char *value = text_after(record, "option=");
    if (value)
        return options_set_site(&request->options, value, error);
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
    for (size_t at = 0; at < length; at += strlen(request->storage + at) + 1)
        if (!decode_record(request, request->storage + at))
            return false;
    return *request->secret && request->rank < request->world_size &&
           request->node < request->node_count && request->node_count <= REQUEST_MAX_NODES &&
           request->local_id < REQUEST_MAX_LOCAL_TASKS && request->head_port <= 65535;
}

void request_clear(struct request *request)
{
    strlist_clear(&request->argv);
    strlist_clear(&request->env);
    free(request->storage);
    request->storage = NULL;
}

struct shape_input request_shape_input(const struct request *request)
{
    char *const *env = request->env.items;
    struct shape_input input = {
        .mode = request->options.env,
        .batch = request->batch,
        .utility = request->utility,
        .submitit = env_get(env, "SUBMITIT_EXECUTOR") != NULL,
    };
    if (request->argv.count == 0)
        return input;
    input.command = command_classify(request->argv.items);
    if (env_get(env, "PET_RDZV_ENDPOINT") || env_get(env, "PET_STANDALONE"))
        input.command.own_rendezvous = true;

    char *path = process_find(request->argv.items[0], env_get(env, "PATH"));
    char *head = path ? text_read_file(path, request->batch ? MAX_SCRIPT_BYTES : 256) : NULL;
    if (head && input.command.kind == COMMAND_PROGRAM && command_is_shell_script(head))
        input.command.kind = COMMAND_SHELL;
    if (request->batch)
        input.script = head ? command_scan_script(head) : SCRIPT_STEPS;
    free(head);
    free(path);
    return input;
}

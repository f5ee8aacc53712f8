/* launcher.c - the flags of torchrun, `accelerate launch` and deepspeed, and their defaults. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/launcher.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATIC_PORT = 29500, C10D_PORT = 29400, MAX_NUMBER = 1 << 20, LEAST_ABBREVIATION = 5 };
enum { MOST_FILE_BYTES = 256 << 10 };

/* The flags without a value, spelt with _ for -. */
static const char *const switches[] = {
    [FAMILY_TORCHRUN] = " m standalone module no_python run_path use_env virtual_local_rank ",
    [FAMILY_ACCELERATE] =
        " m q quiet cpu multi_gpu tpu enable_cpu_affinity dynamo_use_fullgraph dynamo_use_dynamic "
        "dynamo_use_regional_compilation use_deepspeed use_fsdp use_parallelism_config "
        "use_megatron_lm same_network module no_python tpu_cluster no_tpu_cluster tpu_use_sudo "
        "downcast_bf16 fp8_use_autocast_during_eval debug ",
    [FAMILY_DEEPSPEED] = " q quiet module no_python no_local_rank no_ssh no_ssh_check force_multi "
                         "save_pid elastic_training bind_cores_to_rank ",
};

struct flag {
    char *name, *value, *words;
};

/* A later one overrides an earlier one. */
struct flags {
    struct flag *items;
    size_t count;
};

static void add_flag(struct flags *flags, const char *name, const char *value, char *words)
{
    flags->items = must_grow(flags->items, flags->count, sizeof(*flags->items));
    flags->items[flags->count++] = (struct flag){must_strdup(name), must_strdup(value), words};
}

static void flags_clear(struct flags *flags)
{
    for (size_t i = 0; i < flags->count; i++) {
        free(flags->items[i].name);
        free(flags->items[i].value);
        free(flags->items[i].words);
    }
    free(flags->items);
}

/* A launcher's flags end at the script, whose own flags may look the same. */
static void read_flags(struct launcher *launcher, char *const *argv, struct flags *flags)
{
    while (*argv && (*argv)[0] == '-' && strcmp(*argv, "--") != 0) {
        const char *word = *argv++, *start = word + strspn(word, "-");
        const char *joined = strchr(start, '=');
        char name[48];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(start, "="), start);
        for (char *dash; (dash = strchr(name, '-'));)
            *dash = '_';
        bool apart = !joined && *argv && !word_among(name, switches[launcher->family]);
        const char *value = "";
        if (joined)
            value = joined + 1;
        else if (apart)
            value = *argv++;
        add_flag(flags, name, value,
                 must_format("%s%s%s", word, apart ? " " : "", apart ? value : ""));
        launcher->opaque |= strchr(name, '$') != NULL;
    }
    /* A variable in the script's place may hold further flags, unless it only starts a path. */
    launcher->opaque |= *argv && strchr(*argv, '$') && !strchr(*argv, '/');
    for (; *argv; argv++)
        for (const char *at = *argv; *at; at++)
            launcher->arguments = (launcher->arguments * 257 + (unsigned char)*at) % 1000000000039L;
}

/* The last flag of that name, which may be abbreviated; or NULL. */
static const struct flag *find(const struct flags *flags, const char *name)
{
    const struct flag *found = NULL;
    for (size_t i = 0; i < flags->count; i++) {
        const char *given = flags->items[i].name;
        if (strcmp(given, name) == 0 ||
            (strlen(given) >= LEAST_ABBREVIATION && text_after(name, given)))
            found = &flags->items[i];
    }
    return found;
}

static const char *value_of(const struct flags *flags, const char *name, const char *fallback)
{
    const struct flag *flag = find(flags, name);
    return flag ? flag->value : fallback;
}

static bool has(const struct flags *flags, const char *name)
{
    return find(flags, name) != NULL;
}

static struct launcher_option option_of(const struct flags *flags, const char *flag, long fallback)
{
    struct launcher_option told = {flag, .number = fallback};
    const struct flag *given = find(flags, flag);
    if (!given)
        return told;
    snprintf(told.words, sizeof(told.words), "%s", given->words);
    if (!text_to_long(given->value, 0, MAX_NUMBER, &told.number))
        told.number = -1;
    return told;
}

static void meet_at(struct launcher *launcher, const struct flags *flags, const char *host_flag,
                    const char *fallback, const char *port_flag)
{
    launcher->endpoint = option_of(flags, host_flag, -1);
    launcher->endpoint.number = option_of(flags, port_flag, STATIC_PORT).number;
    launcher->port_flag = port_flag;
    snprintf(launcher->host, sizeof(launcher->host), "%s", value_of(flags, host_flag, fallback));
}

static enum meeting_kind meeting_of(const struct flags *flags)
{
    const char *backend = value_of(flags, "rdzv_backend", "static");
    if (strcmp(backend, "static") == 0)
        return MEETING_STATIC;
    return strcmp(backend, "c10d") == 0 ? MEETING_C10D : MEETING_UNKNOWN;
}

/* HOST, HOST:PORT or [ADDRESS]:PORT. */
static void read_endpoint(struct launcher *launcher, const struct flags *flags)
{
    const char *text = value_of(flags, "rdzv_endpoint", ""), *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']');
    int length = (int)(has_port ? (size_t)(colon - text) : strlen(text));
    int bracket = *text == '[' && length > 1;
    launcher->endpoint = option_of(flags, "rdzv_endpoint", -1);
    launcher->port_flag = launcher->endpoint.flag;
    launcher->endpoint.number = has_port ? -1 : C10D_PORT;
    if (has_port)
        text_to_long(colon + 1, 1, 65535, &launcher->endpoint.number);
    snprintf(launcher->host, sizeof(launcher->host), "%.*s", length - 2 * bracket, text + bracket);
    if (!*text)
        strcpy(launcher->host, "localhost");
}

static void read_elastic_range(struct launcher *launcher, const char *range)
{
    char *least = must_strdup(range), *most = strchr(least, ':');
    if (most) {
        *most++ = '\0';
        if (text_to_long(most, 1, MAX_NUMBER, &launcher->most_nodes))
            text_to_long(least, 1, launcher->most_nodes, &launcher->nodes.number);
        launcher->own_rendezvous = true;
    }
    free(least);
}

/* torchrun takes any flag from a PET_ variable too. */
static void read_pet_variables(char *const *env, struct flags *flags)
{
    for (; env && *env; env++) {
        const char *start = text_after(*env, "PET_"), *value = strchr(*env, '=');
        if (!start || !value)
            continue;
        char *name = must_format("%.*s", (int)(value - start), start);
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        bool is_off = strcmp(name, "standalone") == 0 && strcmp(value, "=0") == 0;
        if (!has(flags, name) && !is_off)
            add_flag(flags, name, value + 1, must_strdup(*env));
        free(name);
    }
}

/* A new string, or NULL. */
static char *read_file(const char *process, const char *path)
{
    const char *way = *path == '/' ? "/root" : "/cwd/";
    char *whole = must_format("%s%s%s", process, *process ? way : "", path);
    char *text = text_read_file(whole, MOST_FILE_BYTES);
    free(whole);
    return text;
}

static void describe_torchrun(struct launcher *launcher, struct flags *flags, char *const *env)
{
    read_pet_variables(env, flags);
    launcher->nodes = option_of(flags, "nnodes", 1);
    launcher->node_rank = option_of(flags, "node_rank", 0);
    launcher->procs = option_of(flags, "nproc_per_node", 1);
    launcher->meeting = meeting_of(flags);
    launcher->standalone = has(flags, "standalone");
    read_elastic_range(launcher, value_of(flags, "nnodes", ""));
    if (launcher->standalone) {
        launcher->meeting = MEETING_C10D;
        meet_at(launcher, flags, "standalone", "", "");
        strcpy(launcher->host, "localhost");
    } else if (launcher->meeting == MEETING_STATIC && !*value_of(flags, "rdzv_endpoint", "")) {
        meet_at(launcher, flags, "master_addr", "127.0.0.1", "master_port");
    } else {
        read_endpoint(launcher, flags);
    }
    /* Our own PET_ variables take the place of the user's PET_MASTER_ADDR and PET_NODE_RANK. */
    launcher->own_rendezvous |= launcher->standalone || launcher_is_told(&launcher->node_rank);
    for (size_t i = 0; i < flags->count; i++) {
        const char *name = flags->items[i].name;
        launcher->own_rendezvous |= text_after(name, "rdzv") ||
                                    (text_after(name, "master") && *flags->items[i].words == '-');
    }
}

/* The top level of Accelerate's YAML file, for what no flag says. */
static void read_configuration(const char *text, const char *path, struct flags *flags)
{
    struct strlist lines = {0};
    strlist_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *name = lines.items[i], *value = name + strspn(name, "abcdefghijklmnopqrstuvwxyz_");
        if (value == name || *value != ':')
            continue;
        *value++ = '\0';
        value += strspn(value, " '\"");
        value[strcspn(value, " '\"#")] = '\0';
        if (!has(flags, name) && *value && strcmp(value, "null") != 0)
            add_flag(flags, name, value, must_format("%s: %s in %s", name, value, path));
    }
    strlist_clear(&lines);
}

/* Whether the workers are sure to be started through torchrun's code. */
static bool accelerate_uses_torchrun(const struct flags *flags)
{
    const char *type = value_of(flags, "distributed_type", "");
    if (has(flags, "cpu") || has(flags, "use_deepspeed"))
        return false;
    return has(flags, "multi_gpu") || has(flags, "use_fsdp") ||
           word_among(type, " MULTI_GPU FSDP MEGATRON_LM ") ||
           (!*type && option_of(flags, "num_processes", 0).number >
                          option_of(flags, "num_machines", 1).number);
}

static void describe_accelerate(struct launcher *launcher, struct flags *flags, char *const *env,
                                const char *process)
{
    const char *hub = env_get(env, "HF_HOME"), *home = env_get(env, "HOME");
    char *path;
    if (has(flags, "config_file"))
        path = must_strdup(value_of(flags, "config_file", ""));
    else if (hub)
        path = must_format("%s/accelerate/default_config.yaml", hub);
    else
        path =
            must_format("%s/.cache/huggingface/accelerate/default_config.yaml", home ? home : "");
    char *text = read_file(process, path);
    bool complete = text ? *text != '{' : !has(flags, "config_file"); /* JSON is not read */
    read_configuration(text, path, flags);
    launcher->from_file = text || has(flags, "config_file");
    free(text);
    free(path);

    launcher->nodes = option_of(flags, "num_machines", complete ? 1 : -1);
    launcher->node_rank = option_of(flags, "machine_rank", complete ? 0 : -1);
    launcher->procs = option_of(flags, "num_processes", -1);
    long total = launcher->procs.number, machines = launcher->nodes.number;
    launcher->procs.number = total > 0 && machines > 0 ? total / machines : -1;
    launcher->own_rendezvous =
        total == 1 || has(flags, "machine_rank") || has(flags, "main_process_port");
    meet_at(launcher, flags, "main_process_ip", "", "main_process_port");
    if (accelerate_uses_torchrun(flags) && (complete || has(flags, "multi_gpu")))
        launcher->meeting = meeting_of(flags);
}

static long count_hosts(const char *hostfile)
{
    struct strlist lines = {0};
    long hosts = 0;
    strlist_split(&lines, hostfile, "\n");
    for (size_t i = 0; i < lines.count; i++)
        hosts += lines.items[i][strspn(lines.items[i], " \t")] != '#' &&
                 strstr(lines.items[i], "slots=");
    strlist_clear(&lines);
    return hosts ? hosts : -1;
}

static void describe_deepspeed(struct launcher *launcher, const struct flags *flags,
                               const char *process)
{
    const char *path = value_of(flags, "hostfile", value_of(flags, "H", NULL));
    char *hostfile = read_file(process, path ? path : "/job/hostfile");
    bool filtered =
        has(flags, "include") || has(flags, "i") || has(flags, "exclude") || has(flags, "e");
    long hosts = 1;
    if (path || hostfile)
        hosts = filtered ? -1 : count_hosts(hostfile);
    launcher->from_file = hostfile != NULL;
    free(hostfile);
    launcher->nodes = option_of(flags, has(flags, "num_nodes") ? "num_nodes" : "hostfile", hosts);
    if (!has(flags, "num_nodes"))
        launcher->nodes.number = hosts;
    launcher->node_rank = option_of(flags, "node_rank", -1);
    launcher->procs = option_of(flags, "num_gpus", -1);
    launcher->own_rendezvous = has(flags, "master_port");
    /* --no_ssh is no abbreviation of --no_ssh_check, nor the other way round. */
    launcher->meeting = MEETING_SSH;
    for (size_t i = 0; i < flags->count; i++)
        if (strcmp(flags->items[i].name, "no_ssh") == 0)
            launcher->meeting = MEETING_STATIC;
    meet_at(launcher, flags, "master_addr", "", "master_port");
}

static enum launcher_family family_of(const struct command *command)
{
    if (command->kind == COMMAND_TORCHRUN)
        return FAMILY_TORCHRUN;
    if (strcmp(command->name, "deepspeed") == 0)
        return FAMILY_DEEPSPEED;
    bool launches = command->argv[1] && strcmp(command->argv[1], "launch") == 0;
    if (strcmp(command->name, "accelerate") == 0 && !launches)
        return FAMILY_OTHER;
    return text_after(command->name, "accelerate") ? FAMILY_ACCELERATE : FAMILY_OTHER;
}

struct launcher launcher_describe(const struct command *command, char *const *env,
                                  const char *process)
{
    struct launcher launcher = {family_of(command), .nodes.number = -1, .procs.number = -1};
    memcpy(launcher.name, command->name, sizeof(launcher.name));
    if (launcher.family == FAMILY_OTHER)
        return launcher;
    struct flags flags = {0};
    read_flags(&launcher, command->argv + 1 + (strcmp(command->name, "accelerate") == 0), &flags);
    if (launcher.family == FAMILY_TORCHRUN)
        describe_torchrun(&launcher, &flags, env);
    else if (launcher.family == FAMILY_ACCELERATE)
        describe_accelerate(&launcher, &flags, env, process);
    else
        describe_deepspeed(&launcher, &flags, process);
    launcher.meets_alone = word_among(launcher.host, " localhost 0.0.0.0 :: ::1 ") ||
                           text_after(launcher.host, "127.");
    if (launcher.most_nodes < launcher.nodes.number)
        launcher.most_nodes = launcher.nodes.number;
    flags_clear(&flags);
    return launcher;
}

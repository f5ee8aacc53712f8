/* launcher.c - the flags of torchrun, `accelerate launch` and deepspeed, and their defaults. */
#include "common/base/text.h"
#include "common/launch/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STATIC_PORT = 29500, C10D_PORT = 29400, MAX_NUMBER = 1 << 20, LEAST_ABBREVIATION = 5 };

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

/* Parallel lists. A later entry overrides an earlier one. */
struct flags {
    struct strlist names, values, words;
};

static void add_flag(struct flags *flags, const char *name, const char *value, char *words)
{
    strlist_add(&flags->names, name);
    strlist_add(&flags->values, value);
    strlist_add(&flags->words, words);
    free(words);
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
        const char *value = joined ? joined + 1 : apart ? *argv++ : "";
        add_flag(flags, name, value,
                 must_format("%s%s%s", word, apart ? " " : "", apart ? value : ""));
        launcher->opaque |= !shell_is_known(name);
    }
    /* A variable in the script's place may hold further flags, unless it only starts a path. */
    launcher->opaque |= *argv && !shell_is_known(*argv) && !strchr(*argv, '/');
    for (; *argv; argv++)
        launcher->own_arguments |= shell_differs_by_node(*argv);
}

/* The index of the last flag of that name, which may be abbreviated; or -1. */
static long find(const struct flags *flags, const char *name)
{
    long found = -1;
    for (size_t i = 0; i < flags->names.count; i++) {
        const char *given = flags->names.items[i];
        if (strcmp(given, name) == 0 ||
            (strlen(given) >= LEAST_ABBREVIATION && text_after(name, given)))
            found = (long)i;
    }
    return found;
}

static const char *value_of(const struct flags *flags, const char *name, const char *fallback)
{
    long index = find(flags, name);
    return index < 0 ? fallback : flags->values.items[index];
}

static bool has(const struct flags *flags, const char *name)
{
    return find(flags, name) >= 0;
}

static struct told told_by(const struct flags *flags, const char *flag, long fallback)
{
    struct told told = {flag, .number = fallback};
    long index = find(flags, flag);
    if (index < 0)
        return told;
    snprintf(told.words, sizeof(told.words), "%s", flags->words.items[index]);
    if (!text_to_long(flags->values.items[index], 0, MAX_NUMBER, &told.number))
        told.number = -1;
    return told;
}

static void meet_at(struct launcher *launcher, const struct flags *flags, const char *host_flag,
                    const char *fallback, const char *port_flag)
{
    launcher->endpoint = told_by(flags, host_flag, -1);
    launcher->endpoint.number = told_by(flags, port_flag, STATIC_PORT).number;
    launcher->port_flag = port_flag;
    snprintf(launcher->host, sizeof(launcher->host), "%s", value_of(flags, host_flag, fallback));
}

static enum meeting meeting_of(const struct flags *flags)
{
    const char *backend = value_of(flags, "rdzv_backend", "static");
    return strcmp(backend, "static") == 0 ? MEETING_STATIC
           : strcmp(backend, "c10d") == 0 ? MEETING_C10D
                                          : MEETING_UNKNOWN;
}

/* HOST, HOST:PORT or [ADDRESS]:PORT. */
static void read_endpoint(struct launcher *launcher, const struct flags *flags)
{
    const char *text = value_of(flags, "rdzv_endpoint", ""), *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']');
    int length = (int)(has_port ? (size_t)(colon - text) : strlen(text));
    int bracket = *text == '[' && length > 1;
    launcher->endpoint = told_by(flags, "rdzv_endpoint", -1);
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

/* torchrun takes any flag from a PET_ variable too. The step's own are overwritten by ours. */
static void read_pet_variables(struct launcher *launcher, const struct shell *shell)
{
    static const char *const names[] = {"PET_RDZV_ENDPOINT", "PET_STANDALONE", "PET_RDZV_BACKEND",
                                        "PET_NNODES",        "PET_NODE_RANK",  "PET_MASTER_ADDR",
                                        "PET_MASTER_PORT"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!env_get(shell->variables.items, names[i]))
            continue;
        launcher->meeting = MEETING_UNKNOWN;
        launcher->own_rendezvous |= i < 2 || strlist_has(&shell->changed, names[i]);
        if (!*launcher->nodes.words)
            launcher->nodes.number = -1;
    }
    if (!*launcher->procs.words && env_get(shell->variables.items, "PET_NPROC_PER_NODE"))
        launcher->procs.number = -1;
}

static void describe_torchrun(struct launcher *launcher, const struct flags *flags,
                              const struct shell *shell)
{
    launcher->nodes = told_by(flags, "nnodes", 1);
    launcher->node_rank = told_by(flags, "node_rank", 0);
    launcher->procs = told_by(flags, "nproc_per_node", 1);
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
    launcher->own_rendezvous |=
        launcher->standalone || *launcher->node_rank.words || launcher->nodes.number < 0;
    for (size_t i = 0; i < flags->names.count; i++)
        launcher->own_rendezvous |= text_after(flags->names.items[i], "rdzv") ||
                                    text_after(flags->names.items[i], "master");
    read_pet_variables(launcher, shell);
}

/* The top level of Accelerate's YAML file, for what no flag says. */
static void read_configuration(const char *text, const char *path, struct flags *flags)
{
    struct strlist lines = {0};
    strlist_split(&lines, text, "\r\n");
    for (size_t i = 0; i < lines.count; i++) {
        char *name = lines.items[i], *value = name + shell_name_length(name);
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
           (!*type &&
            told_by(flags, "num_processes", 0).number > told_by(flags, "num_machines", 1).number);
}

static void describe_accelerate(struct launcher *launcher, struct flags *flags,
                                const struct shell *shell, launcher_read_fn *read_file)
{
    const char *hub = env_get(shell->variables.items, "HF_HOME");
    const char *home = env_get(shell->variables.items, "HOME");
    char *path = has(flags, "config_file") ? must_strdup(value_of(flags, "config_file", ""))
                                           : must_format("%s%s/accelerate/default_config.yaml",
                                                         hub    ? hub
                                                         : home ? home
                                                                : "",
                                                         hub ? "" : "/.cache/huggingface");
    char *text = read_file(shell, path);
    /* Where no file is found, one may still be there for the program, as in a container. */
    bool complete =
        text ? *text != '{' : !has(flags, "config_file") && !shell->sourced && shell_is_known(path);
    read_configuration(text, path, flags);
    launcher->guessed = text != NULL;
    free(text);
    free(path);

    launcher->nodes = told_by(flags, "num_machines", complete ? 1 : -1);
    launcher->node_rank = told_by(flags, "machine_rank", complete ? 0 : -1);
    launcher->procs = told_by(flags, "num_processes", -1);
    long total = launcher->procs.number, machines = launcher->nodes.number;
    launcher->procs.number = total > 0 && machines > 0 ? total / machines : -1;
    launcher->own_rendezvous =
        total == 1 || has(flags, "machine_rank") || has(flags, "main_process_port");
    meet_at(launcher, flags, "main_process_ip", SHELL_UNKNOWN, "main_process_port");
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
                               const struct shell *shell, launcher_read_fn *read_file)
{
    const char *path = value_of(flags, "hostfile", value_of(flags, "H", NULL));
    char *hostfile = read_file(shell, path ? path : "/job/hostfile");
    bool filtered =
        has(flags, "include") || has(flags, "i") || has(flags, "exclude") || has(flags, "e");
    long hosts = !path && !hostfile ? 1 : filtered ? -1 : count_hosts(hostfile);
    launcher->guessed = hostfile != NULL;
    free(hostfile);
    launcher->nodes = told_by(flags, has(flags, "num_nodes") ? "num_nodes" : "hostfile", hosts);
    if (!has(flags, "num_nodes"))
        launcher->nodes.number = hosts;
    launcher->node_rank = told_by(flags, "node_rank", -1);
    launcher->procs = told_by(flags, "num_gpus", -1);
    launcher->own_rendezvous = has(flags, "master_port");
    /* --no_ssh is no abbreviation of --no_ssh_check, nor the other way round. */
    launcher->meeting = strlist_has(&flags->names, "no_ssh") ? MEETING_STATIC : MEETING_SSH;
    meet_at(launcher, flags, "master_addr", SHELL_UNKNOWN, "master_port");
}

static enum launcher_family family_of(const struct command *command)
{
    if (command->kind == COMMAND_TORCHRUN)
        return FAMILY_TORCHRUN;
    if (strcmp(command->name, "accelerate") == 0)
        return command->argv[1] && strcmp(command->argv[1], "launch") == 0 ? FAMILY_ACCELERATE
                                                                           : FAMILY_OTHER;
    return text_after(command->name, "accelerate")   ? FAMILY_ACCELERATE
           : strcmp(command->name, "deepspeed") == 0 ? FAMILY_DEEPSPEED
                                                     : FAMILY_OTHER;
}

struct launcher launcher_describe(const struct command *command, const struct shell *shell,
                                  launcher_read_fn *read_file)
{
    struct launcher launcher = {family_of(command), .nodes.number = -1, .procs.number = -1};
    memcpy(launcher.name, command->name, sizeof(launcher.name));
    if (launcher.family == FAMILY_OTHER)
        return launcher;
    struct flags flags = {0};
    read_flags(&launcher, command->argv + 1 + (strcmp(command->name, "accelerate") == 0), &flags);
    if (launcher.family == FAMILY_TORCHRUN)
        describe_torchrun(&launcher, &flags, shell);
    else if (launcher.family == FAMILY_ACCELERATE)
        describe_accelerate(&launcher, &flags, shell, read_file);
    else
        describe_deepspeed(&launcher, &flags, shell, read_file);
    if (launcher.most_nodes < launcher.nodes.number)
        launcher.most_nodes = launcher.nodes.number;
    strlist_clear(&flags.names);
    strlist_clear(&flags.values);
    strlist_clear(&flags.words);
    return launcher;
}

/* program.c - scan a task's command, and the scripts and Python files that it names. */
#include "common/launch/program.h"

#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/env_command.h"
#include "common/launch/launcher.h"
#include "common/launch/statements.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FILE_BYTES = 256 << 10, MOST_READS = 32 };

/* These change the variables of what they run, or run scripts that are not read. */
#define ENVIRONMENT_CHANGERS \
    " env conda mamba micromamba pixi uv poetry pipenv pdm perl ruby julia node Rscript lua "
#define KEYWORDS " && if elif while until then else do ! { eval export local declare readonly "
#define IDLE_BUILTINS \
    " cd pushd popd set [ [[ test case for : true exit return wait trap umask fi esac done } "
#define BY_NODE "RANK PROCID NODEID LOCALID GTIDS NODENAME HOSTNAME"

struct scan {
    struct program program;
    char *const *env;
    long nodes;
    int reads;
    struct text text;       /* all commands so far */
    struct strlist by_node; /* parts of the names of variables whose values differ by node */
    int depth;              /* of conditions */
    int by_node_from; /* the depth of the condition that only some nodes may meet; else 0, or -1
                       * once some have left */
    bool tests_node, in_function, launcher_in_function;
    bool chores, work, has_own_world, has_hidden_flags, has_unread_source;
};

static void scan_command(struct scan *scan, char *const *argv);

static bool mentions_any(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (strstr(text, words[i]))
            return true;
    return false;
}
#define MENTIONS(text, ...)                                \
    mentions_any(text, (const char *const[]){__VA_ARGS__}, \
                 COUNT_OF(((const char *[]){__VA_ARGS__})))

/* A new string, or NULL. */
static char *read_file(struct scan *scan, const char *path)
{
    struct text whole = {0};
    if (*path == '$' || *path == '~') { /* as in ${HOME}/train.sh */
        const char *start = path + strspn(path, "${~"), *rest = strchrnul(path, '/');
        char *name = must_format("%.*s", (int)strcspn(start, "}/"), start);
        const char *folder = env_get(scan->env, *path == '~' ? "HOME" : name);
        text_printf(&whole, "%s%s", folder ? folder : ".", rest);
        free(name);
    }
    char *text = NULL;
    if (++scan->reads <= MOST_READS)
        text = text_read_file(whole.data ? whole.data : path, MOST_FILE_BYTES);
    free(whole.data);
    return text;
}

static void note_python(struct program *program, const char *text)
{
    program->spreads |= MENTIONS(text, "spawn(", "start_processes", "Process(", "nn.DataParallel",
                                 "import DataParallel", "device_map", "tensor_parallel",
                                 "import ray", "MirroredStrategy");
    /* Under Slurm, a distributed JAX takes one GPU for each task. */
    program->spreads |= MENTIONS(text, "import jax") && !MENTIONS(text, "distributed.initialize");
    program->jax |= MENTIONS(text, "import jax", "from jax");
    program->torch |= MENTIONS(text, "import torch", "from torch", "import lightning");
    program->has_workers |= MENTIONS(text, "num_workers", "num-workers");
    program->sets_up |= MENTIONS(text, "NCCL_");
    program->minds_proxy |= MENTIONS(text, "_proxy");
}

static void scan_python(struct scan *scan, char *const *argv)
{
    if (!*argv)
        return;
    for (char *const *word = argv; *word; word++)
        note_python(&scan->program, *word);
    char *text = read_file(scan, *argv), *module = must_format("%s.py", *argv);
    for (char *dot; (dot = strchr(module, '.')) != strrchr(module, '.');)
        *dot = '/';
    if (!text)
        text = read_file(scan, module);
    note_python(&scan->program, text);
    free(text);
    free(module);
}

static bool differs_by_node(const struct scan *scan, const char *text)
{
    return mentions_any(text, (const char *const *)scan->by_node.items, scan->by_node.count);
}

/* Notes NAME=VALUE, and returns whether the word is that. */
static bool note_assignment(struct scan *scan, const char *word)
{
    size_t length = strcspn(word, "=");
    if (!word[length] || length == 0 || *word == '-')
        return false;
    strlist_addf(&scan->program.changed, "%.*s", (int)strcspn(word, "+="), word);
    if (scan->by_node_from || differs_by_node(scan, word + length)) {
        strlist_addf(&scan->by_node, "$%.*s", (int)length, word);
        strlist_addf(&scan->by_node, "{%.*s", (int)length, word);
    }
    return true;
}

static void scan_statement(struct scan *scan, const char *statement, const char *previous)
{
    struct strlist words = {0};
    strlist_split(&words, statement, " ");
    text_printf(&scan->text, "%s ", statement);
    char **word = words.items;
    bool opens = false, branches = false;
    for (; word && *word && word_among(*word, KEYWORDS); word++) {
        opens |= word_among(*word, " if while until ");
        branches |= strcmp(*word, "elif") == 0;
    }
    if (!word || !*word) {
        strlist_clear(&words);
        return;
    }
    opens |= word_among(*word, " case for ");
    scan->depth += opens;
    if (strstr(statement, "()") || word_among(*word, " function } "))
        scan->in_function = **word != '}';

    /* What a command's success depends on is not known, as with `if mkdir lock`. */
    bool by_command = !word_among(*word, " [ [[ test case for ");
    bool by_node = (opens || branches) && (by_command || differs_by_node(scan, statement));
    bool chained = text_after(statement, "&& ") && differs_by_node(scan, previous);
    int before = scan->by_node_from;
    scan->tests_node |= by_node || chained;
    if (!before && (by_node || chained))
        scan->by_node_from = scan->depth + chained;
    /* The nodes that are left may be only some. */
    if (scan->by_node_from && word_among(*word, " exit return "))
        before = scan->by_node_from = -1;

    while (*word && note_assignment(scan, *word) && !strstr(*word, "=torchrun"))
        word++;
    if (*word && strstr(*word, "=torchrun")) { /* which is run, with more flags, elsewhere */
        memcpy(*word, "torchrun", sizeof("torchrun"));
        scan->has_hidden_flags = true;
    }
    if (*word)
        scan_command(scan, word);

    if (chained)
        scan->by_node_from = before;
    if (*word && word_among(*word, " fi esac done ") && scan->by_node_from >= scan->depth--)
        scan->by_node_from = 0;
    strlist_clear(&words);
}

/* `text` is NULL if the script cannot be read. */
static void scan_script(struct scan *scan, const char *text)
{
    struct strlist statements = {0};
    scan->program.sets_up = true;
    scan->work |= !text;
    statements_split(text && ++scan->reads <= MOST_READS ? text : "", &statements);
    for (size_t i = 0; i < statements.count; i++)
        scan_statement(scan, statements.items[i], i ? statements.items[i - 1] : "");
    strlist_clear(&statements);
}

static void scan_shell(struct scan *scan, char *const *argv)
{
    bool is_inline = false;
    for (argv++; *argv && (**argv == '-' || **argv == '+'); argv++) {
        bool letters = (*argv)[1] != '-';
        is_inline |= letters && strchr(*argv, 'c');
        argv += letters && strchr(*argv, 'o') && argv[1];
    }
    if (!*argv)
        return;
    /* Within a script the quotes are gone, and the inline text has become several words. */
    struct text words = {0};
    for (char *const *word = argv; is_inline && *word && (word == argv || scan->reads); word++)
        text_printf(&words, "%s ", *word);
    char *text = is_inline ? words.data : read_file(scan, *argv);
    scan_script(scan, text);
    free(text);
}

static void scan_program(struct scan *scan, char *const *argv)
{
    /* Only the task's own command is looked for on PATH: a script's may have changed it. */
    char *path = process_find(*argv, scan->reads ? NULL : env_get(scan->env, "PATH"));
    char *text = path ? read_file(scan, path) : NULL;
    const char *dot = strrchr(*argv, '.');
    scan->program.spreads |= word_among(basename(*argv), " ray vllm tritonserver ollama ");
    if (text && (command_is_shell_script(text) || (dot && strcmp(dot, ".sh") == 0))) {
        scan_script(scan, text);
    } else {
        scan->work = true;
        if (text && (text_after(text, "#!") || (dot && strcmp(dot, ".py") == 0)))
            note_python(&scan->program, text);
    }
    free(text);
    free(path);
}

/* Whether `flag`, which starts with --nnodes, gives the number of the step's nodes. */
static bool names_all_nodes(const struct scan *scan, const char *flag)
{
    const char *value = flag + strcspn(flag, "= ");
    value += strspn(value, "= ${");
    char *word = must_format("%.*s", (int)strcspn(value, "} "), value);
    char *assignment = must_format("%s=$SLURM_", word);
    const char *assigned = strstr(scan->text.data, assignment);
    long number = env_number(scan->env, word, scan->nodes, 0);
    if (strlist_has(&scan->program.changed, word))
        number = assigned && (text_after(assigned + strlen(assignment), "NNODES") ||
                              text_after(assigned + strlen(assignment), "JOB_NUM_NODES"))
                     ? scan->nodes
                     : 0;
    else if (strcmp(word, "NNODES") == 0) /* which the plugin sets */
        number = scan->nodes;
    text_to_long(word, 1, scan->nodes, &number);
    free(assignment);
    free(word);
    return number == scan->nodes;
}

static void scan_launcher(struct scan *scan, const struct command *command)
{
    struct launcher launcher = launcher_describe(command, scan->env, "");
    scan->program.launchers++;
    scan->launcher_in_function |= scan->in_function;
    scan->program.torch = scan->work = true;
    scan->has_own_world |=
        launcher.family != FAMILY_TORCHRUN || launcher.own_rendezvous || scan->by_node_from != 0 ||
        (launcher_is_told(&launcher.nodes) && !names_all_nodes(scan, launcher.nodes.words));
    scan->has_hidden_flags |= launcher.opaque;
}

static void note_runtime(struct program *program, char *const *argv, const struct command *command)
{
    static const struct {
        const char *name, *verbs; /* without any, it always starts a container */
    } runtimes[] = {
        {"apptainer", " exec run shell "},
        {"singularity", " exec run shell "},
        {"docker", " exec run "},
        {"podman", " exec run "},
        {"podman-hpc", " exec run shared-run "},
        {"sarus", " run "},
        {"udocker", " run "},
        {"enroot", " start exec "},
        {"shifter", NULL},
        {"ch-run", NULL},
    };
    /* Later words are the arguments of a program that is no runtime. */
    for (; *argv && (!command->argv || argv <= command->argv); argv++) {
        for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
            if (strcmp(basename(*argv), runtimes[i].name) != 0)
                continue;
            for (char *const *word = argv; *word; word++)
                if (!runtimes[i].verbs || word_among(*word, runtimes[i].verbs))
                    program->runtime = runtimes[i].name;
        }
    }
}

static void scan_command(struct scan *scan, char *const *argv)
{
    struct command command = command_unwrap(argv);
    if (word_among(argv[0], IDLE_BUILTINS) || strstr(argv[0], "()"))
        return;
    for (char *const *word = argv; command.argv && word < command.argv; word++)
        note_assignment(scan, *word);
    note_runtime(&scan->program, argv, &command);
    scan->chores |= command.purpose == PURPOSE_CHORE;

    if (strcmp(argv[0], "unset") == 0) {
        while (*++argv)
            strlist_add(&scan->program.changed, *argv);
    } else if (word_among(argv[0], " source . ") && argv[1]) {
        bool work = scan->work;
        char *text = read_file(scan, argv[1]);
        scan->has_unread_source |= !text;
        scan_script(scan, text);
        scan->work = work;
        free(text);
    } else if (command_is_launcher(&command)) {
        scan_launcher(scan, &command);
    } else if (command.kind == COMMAND_SHELL && command.argv) {
        scan_shell(scan, command.argv);
    } else if (command.purpose == PURPOSE_WORK) {
        scan->work |= command.python || !command.argv;
        if (command.argv && command.python)
            scan_python(scan, command.argv);
        else if (command.argv)
            scan_program(scan, command.argv);
    }
}

/* An env at the start does not count if it can be read, since the check has its variables. */
static bool names_environment_changer(char *const *argv)
{
    for (argv += env_command_read(argv, NULL); *argv; argv++)
        if (word_among(basename(*argv), ENVIRONMENT_CHANGERS))
            return true;
    return false;
}

/* Flags that come from a variable may have been written anywhere: in a script, or before srun. */
static bool may_hide_own_world(const struct scan *scan)
{
    struct text all = {0};
    text_printf(&all, "%s", scan->text.data);
    for (char *const *entry = scan->env; entry && *entry; entry++)
        if (strstr(*entry, "--") && !text_after(*entry, "BASH_FUNC_") &&
            !text_after(*entry, "SLURM_"))
            text_printf(&all, " %s", *entry);
    bool own = scan->has_unread_source ||
               MENTIONS(all.data, "-rdzv", "-standalone", "-node_rank", "-node-rank", "-master");
    for (const char *at = all.data; !own && (at = strstr(at, "--nnodes")); at++) {
        own = !names_all_nodes(scan, at);
    }
    free(all.data);
    return own;
}

static bool is_bare_torchrun(const struct scan *scan)
{
    if (scan->program.launchers == 0 || scan->has_own_world || MENTIONS(scan->text.data, "PET_"))
        return false;
    if (scan->launcher_in_function && scan->tests_node)
        return false;
    return !scan->has_hidden_flags || !may_hide_own_world(scan);
}

struct program program_read(char *const *argv, char *const *env, long nodes)
{
    struct scan scan = {.env = env, .nodes = nodes};
    if (!argv || !*argv)
        return scan.program;
    strlist_split(&scan.by_node, BY_NODE, " ");
    for (char *const *word = argv; *word; word++)
        text_printf(&scan.text, "%s ", *word);
    scan.program.sets_up = names_environment_changer(argv);
    scan_command(&scan, argv);
    scan.program.chores_only = scan.chores && !scan.work;
    scan.program.bare_torchrun = is_bare_torchrun(&scan);
    strlist_clear(&scan.by_node);
    free(scan.text.data);
    return scan.program;
}

void program_clear(struct program *program)
{
    strlist_clear(&program->changed);
}

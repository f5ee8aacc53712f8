/* program.c - follow a task's command through wrappers, `sh -c` and scripts to what it starts. */
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/env_command.h"
#include "common/launch/program.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (256 << 10)
#define MAX_LAUNCHERS 64
#define MAX_DEPTH 4
#define MAX_READS 32 /* of files, or of text that a script hands to a shell */
/* These change the variables of what they run, or run scripts that are not read. */
#define ENVIRONMENT_CHANGERS \
    " env conda mamba micromamba pixi uv poetry pipenv pdm perl ruby julia node Rscript lua "
#define IDLE_BUILTINS " cd pushd popd set [ [[ test case for : true exit wait unset trap umask "

/* What is set for each task, whatever the request's environment says. */
static const char *const task_variables[] = {
    "SLURM_PROCID=" SHELL_BY_NODE,
    "SLURM_NODEID=" SHELL_BY_NODE,
    "SLURM_LOCALID=" SHELL_BY_NODE,
    "SLURM_GTIDS=" SHELL_BY_NODE,
    "SLURMD_NODENAME=" SHELL_OWN_HOST,
    "HOSTNAME=" SHELL_BY_NODE,
    "NODE_RANK=" SHELL_BY_NODE,
    "GROUP_RANK=" SHELL_BY_NODE,
    "RANK=" SHELL_BY_NODE,
    "LOCAL_RANK=" SHELL_BY_NODE,
    "PMIX_RANK=" SHELL_BY_NODE,
    "PMI_RANK=" SHELL_BY_NODE,
    "MASTER_ADDR=" SHELL_UNKNOWN,
    "MASTER_PORT=" SHELL_UNKNOWN,
    "WORLD_SIZE=" SHELL_UNKNOWN,
    "LOCAL_WORLD_SIZE=" SHELL_UNKNOWN,
    "SLURM_GPUS_ON_NODE=" SHELL_UNKNOWN,
    "SLURM_NTASKS_PER_NODE=" SHELL_UNKNOWN,
};

struct walk {
    struct program program;
    int depth, reads;
    bool chores, work;
};

static shell_visit_fn visit;

static char *read_file(const struct shell *shell, const char *path)
{
    const char *folder = env_get(shell->variables.items, "PWD");
    char *whole = *path == '/' || !folder ? must_strdup(path) : must_format("%s/%s", folder, path);
    char *text = shell_is_known(whole) ? text_read_file(whole, MAX_FILE_BYTES) : NULL;
    free(whole);
    return text;
}

/* Only the task's own command is looked for on PATH: a script's may have changed it. */
static char *read_program(struct walk *walk, const struct shell *shell, const char *name)
{
    bool searched = !strchr(name, '/');
    if ((searched && walk->depth > 0) || ++walk->reads > MAX_READS)
        return NULL;
    char *path = searched ? process_find(name, env_get(shell->variables.items, "PATH")) : NULL;
    char *text = path ? text_read_file(path, MAX_FILE_BYTES) : read_file(shell, name);
    free(path);
    return text;
}

static void note_python(struct program *program, const char *text)
{
    static const char *const spreaders[] = {
        "spawn(",     "start_processes", "Process(",   "nn.DataParallel", "import DataParallel",
        "device_map", "tensor_parallel", "import ray", "MirroredStrategy"};
    for (size_t i = 0; i < COUNT_OF(spreaders); i++)
        program->spreads |= strstr(text, spreaders[i]) != NULL;
    /* Under Slurm, a distributed JAX takes one GPU for each task. */
    program->spreads |= strstr(text, "import jax") && !strstr(text, "distributed.initialize");
    program->jax |= strstr(text, "import jax") || strstr(text, "from jax");
    program->torch |= strstr(text, "import torch") || strstr(text, "from torch") ||
                      strstr(text, "import lightning");
    program->has_workers |= strstr(text, "num_workers") || strstr(text, "num-workers");
    program->sets_up |= strstr(text, "NCCL_") != NULL;
    program->minds_proxy |= strstr(text, "_proxy") != NULL;
}

static void read_python(struct walk *walk, const struct shell *shell, char *const *argv)
{
    if (!*argv)
        return;
    for (char *const *word = argv; *word; word++)
        note_python(&walk->program, *word);
    if (++walk->reads > MAX_READS)
        return;
    char *text = read_file(shell, *argv), *module = must_format("%s.py", *argv);
    for (char *dot; (dot = strchr(module, '.')) != strrchr(module, '.');)
        *dot = '/';
    if (!text)
        text = read_file(shell, module);
    note_python(&walk->program, text ? text : "");
    free(text);
    free(module);
}

static void read_script(struct walk *walk, struct shell *shell, const char *text,
                        enum shell_reach reach)
{
    walk->program.sets_up = true;
    if (!text || walk->depth == MAX_DEPTH || ++walk->reads > MAX_READS) {
        walk->work = true;
        return;
    }
    walk->depth++;
    shell_read(shell, text, reach, visit, walk);
    walk->depth--;
}

/* In a shell of its own. It is taken to get all variables, whether or not they were exported. */
static void read_in_child(struct walk *walk, struct shell *parent, const char *text,
                          char *const *arguments, enum shell_reach reach)
{
    struct shell child = {.sourced = parent->sourced, .expanded = parent->expanded};
    strlist_add_all(&child.variables, &parent->variables);
    strlist_add_all(&child.changed, &parent->changed);
    shell_set_arguments(&child, arguments);
    read_script(walk, &child, text, reach);
    strlist_add_all(&walk->program.changed, &child.changed);
    shell_clear(&child);
}

static void follow_shell(struct walk *walk, struct shell *shell, char *const *argv,
                         enum shell_reach reach)
{
    bool inline_text = false;
    for (argv++; *argv && (**argv == '-' || **argv == '+'); argv++) {
        bool letters = (*argv)[1] != '-';
        inline_text |= letters && strchr(*argv, 'c');
        argv += letters && strchr(*argv, 'o') && argv[1];
    }
    if (!*argv)
        return;
    char *text = inline_text ? must_strdup(*argv) : read_file(shell, *argv);
    read_in_child(walk, shell, text, argv + 1 + (inline_text && argv[1]), reach);
    free(text);
}

static void follow_program(struct walk *walk, struct shell *shell, char *const *argv,
                           enum shell_reach reach)
{
    char *text = read_program(walk, shell, *argv);
    const char *dot = strrchr(*argv, '.'), *slash = strrchr(*argv, '/');
    walk->program.spreads |=
        word_among(slash ? slash + 1 : *argv, " ray vllm tritonserver ollama ");
    /* It may be a function, and hold any launcher that has been seen. */
    for (size_t i = 0; !slash && reach == REACH_SOME_NODES && i < walk->program.launcher_count; i++)
        if (walk->program.launchers[i].reach == REACH_MAYBE)
            walk->program.launchers[i].reach = reach;
    if (text && (command_is_shell_script(text) || (dot && strcmp(dot, ".sh") == 0))) {
        read_in_child(walk, shell, text, argv + 1, reach);
    } else {
        walk->work = true;
        if (text && (text_after(text, "#!") || (dot && strcmp(dot, ".py") == 0)))
            note_python(&walk->program, text);
    }
    free(text);
}

/* `source` and `eval` run in the same shell. */
static void follow_included(struct walk *walk, struct shell *shell, char *const *argv,
                            enum shell_reach reach)
{
    if (!argv[1])
        return;
    struct text words = {0};
    bool file = strcmp(argv[0], "eval") != 0, work = walk->work;
    for (char *const *word = argv + 1; !file && *word; word++)
        text_printf(&words, "%s ", *word);
    char *text = file && walk->reads < MAX_READS ? read_file(shell, argv[1]) : words.data;
    read_script(walk, shell, text, reach);
    if (!text || !shell_is_known(text) || walk->reads > MAX_READS)
        shell_forget(shell);
    walk->work = file ? work : walk->work;
    free(text);
}

static void add_launcher(struct walk *walk, const struct shell *shell,
                         const struct command *command, enum shell_reach reach)
{
    struct program *program = &walk->program;
    size_t count = program->launcher_count;
    if (count == MAX_LAUNCHERS) {
        program->launchers[count - 1].opaque = true;
        return;
    }
    program->launchers = must_grow(program->launchers, count, sizeof(*program->launchers));
    program->launchers[count] = launcher_describe(command, shell, read_file);
    program->launchers[count].reach = reach;
    program->launchers[count].guessed |= walk->depth > 0;
    program->launcher_count++;
    program->torch = walk->work = true;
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

static void visit(void *context, struct shell *shell, char *const *argv, enum shell_reach reach)
{
    struct walk *walk = context;
    struct command command = command_unwrap(argv);
    if (word_among(argv[0], IDLE_BUILTINS))
        return;
    for (char *const *word = argv; command.argv && word < command.argv; word++)
        shell_assign(shell, *word);
    note_runtime(&walk->program, argv, &command);
    walk->chores |= command.purpose == PURPOSE_CHORE;
    if (word_among(argv[0], " source . eval ")) {
        follow_included(walk, shell, argv, reach);
    } else if (command_is_launcher(&command)) {
        add_launcher(walk, shell, &command, reach);
    } else if (command.kind == COMMAND_SHELL && command.argv) {
        follow_shell(walk, shell, command.argv, reach);
    } else if (command.purpose == PURPOSE_WORK) {
        walk->work |= command.python || !command.argv;
        if (command.argv && command.python)
            read_python(walk, shell, command.argv);
        else if (command.argv)
            follow_program(walk, shell, command.argv, reach);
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

struct program program_read(char *const *argv, char *const *env, long nodes)
{
    struct walk walk = {0};
    struct shell shell = {0};
    for (; env && *env; env++)
        strlist_add(&shell.variables, *env);
    for (size_t i = 0; i < COUNT_OF(task_variables); i++)
        shell_assign(&shell, task_variables[i]);
    strlist_clear(&shell.changed);
    char *count = must_format("%ld", nodes);
    env_set(&shell.variables, "NNODES", count);
    env_set(&shell.variables, "PWD", ".");
    free(count);

    if (argv && *argv) {
        walk.program.sets_up = names_environment_changer(argv);
        visit(&walk, &shell, argv, REACH_ALWAYS);
    }
    walk.program.chores_only = walk.chores && !walk.work;
    strlist_add_all(&walk.program.changed, &shell.changed);
    shell_clear(&shell);
    return walk.program;
}

void program_clear(struct program *program)
{
    free(program->launchers);
    strlist_clear(&program->changed);
}

bool program_is_bare_torchrun(const struct program *program, long nodes)
{
    for (size_t i = 0; i < program->launcher_count; i++) {
        const struct launcher *launcher = &program->launchers[i];
        if (launcher->family != FAMILY_TORCHRUN || launcher->opaque || launcher->own_rendezvous ||
            launcher->reach == REACH_SOME_NODES ||
            (*launcher->nodes.words && launcher->nodes.number != nodes))
            return false;
    }
    return program->launcher_count > 0;
}

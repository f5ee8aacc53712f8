/* command.c - recognise launchers in a task's command line and in a batch script. */
#include "common/command.h"
#include "common/strlist.h"
#include "common/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sets of words, each between spaces. */
#define SHELLS " sh bash dash zsh ksh csh tcsh fish "
#define WRAPPERS                                                                                \
    " env exec time timeout nice nohup stdbuf numactl taskset uv poetry pipenv pdm pixi conda " \
    "mamba micromamba singularity apptainer shifter ch-run nsys "
#define TORCHRUNS " torchrun torch.distributed.run torch.distributed.launch "
#define LAUNCHERS                                                                 \
    " ddp-run accelerate accelerate-launch accelerate.commands.launch deepspeed " \
    "deepspeed.launcher.launch horovodrun colossalai composer dlrover-run mpirun mpiexec "
#define MPI_DAEMONS " orted prted "
#define STEP_STARTERS \
    " srun mpirun mpiexec mpiexec.hydra orterun prterun horovodrun deepspeed pdsh ssh "
#define TORCHRUN_SWITCHES " standalone module no-python run-path use-env virtual-local-rank "

static bool among(const char *word, const char *set)
{
    char spaced[64];
    return *word && !strchr(word, ' ') &&
           snprintf(spaced, sizeof(spaced), " %s ", word) < (int)sizeof(spaced) &&
           strstr(set, spaced);
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void read_torchrun_flag(struct command *command, const char *name, const char *value)
{
    if (strcmp(name, "nnodes") == 0) {
        if (!text_to_long(value, 1, 1 << 20, &command->nodes))
            command->own_rendezvous = true;
    } else if (text_after(name, "nproc")) {
        if (!text_to_long(value, 1, 1 << 20, &command->procs))
            command->procs = 0;
    } else if (text_after(name, "rdzv") || text_after(name, "master") ||
               among(name, " node-rank standalone ")) {
        command->own_rendezvous = true;
        command->standalone |= name[0] == 's';
    }
}

/* torchrun's flags end at the script, whose own flags may look the same. */
static void read_torchrun_flags(struct command *command, char *const *argv)
{
    command->procs = 1;
    while (*argv && (*argv)[0] == '-') {
        const char *word = *argv++, *flag = word + strspn(word, "-");
        char name[32];
        size_t length = strcspn(flag, "=");
        snprintf(name, sizeof(name), "%.*s", (int)length, flag);
        for (char *bar; (bar = strchr(name, '_'));)
            *bar = '-';
        const char *value = flag[length] ? flag + length + 1 : NULL;
        if (!value && *argv && strcmp(word, "-m") != 0 && !among(name, TORCHRUN_SWITCHES))
            value = *argv++;
        read_torchrun_flag(command, name, value);
    }
    /* Under `sh -c`, a variable may hold any flags. */
    if (*argv && (*argv)[0] == '$')
        command->own_rendezvous = true;
}

static struct command classify_word(const char *name, char *const *rest)
{
    struct command command = {.kind = COMMAND_PROGRAM};
    snprintf(command.name, sizeof(command.name), "%s", name);
    if (among(name, TORCHRUNS)) {
        command.kind = COMMAND_TORCHRUN;
        read_torchrun_flags(&command, rest);
    } else if (among(name, LAUNCHERS)) {
        command.kind = COMMAND_LAUNCHER;
    } else if (among(name, MPI_DAEMONS) || text_after(name, "hydra_") ||
               strcmp(name, "hydra") == 0) {
        /* A script called hydra_train.py is not MPICH's. */
        command.kind = strchr(name, '.') ? COMMAND_PROGRAM : COMMAND_MPI_DAEMON;
    }
    return command;
}

static struct command classify_python(char *const *argv)
{
    while (*argv && (*argv)[0] == '-' && strcmp(*argv, "-c") != 0)
        argv += 1 + (argv[1] && among(*argv, " -W -X "));
    struct command command = {.kind = COMMAND_PROGRAM};
    if (*argv)
        command = classify_word(base_name(*argv), argv + 1);
    return command_is_launcher(&command) ? command : (struct command){.kind = COMMAND_PROGRAM};
}

static struct command classify(char *const *argv, bool enter_shell);

static struct command classify_shell(char *const *argv)
{
    struct command command = {.kind = COMMAND_SHELL};
    if (!argv[0] || !argv[1] || !among(argv[0], " -c -lc -ec ") || strpbrk(argv[1], ";&|\n"))
        return command;
    struct strlist words = {0};
    strlist_split(&words, argv[1], " \t");
    size_t settings = 0;
    while (settings < words.count && strchr(words.items[settings], '='))
        settings++;
    struct command inner = words.count ? classify(words.items + settings, false) : command;
    strlist_clear(&words);
    return command_is_launcher(&inner) ? inner : command;
}

static bool is_script(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && among(dot, " .py .sh ");
}

/* A wrapper's flags are not known, so a name after one may be its value: `conda run -n deepspeed`.
 * Only torchrun's names are too special for that. */
static bool may_be_value(char *const *word, const struct command *command)
{
    return command->kind != COMMAND_TORCHRUN && word[-1][0] == '-' && !strchr(word[-1], '=') &&
           strcmp(word[-1], "--") != 0;
}

static struct command classify(char *const *argv, bool enter_shell)
{
    bool wrapped = false;
    for (; argv && *argv; argv++) {
        const char *name = base_name(*argv);
        if (wrapped && strchr(*argv, '='))
            continue;
        if (text_after(name, "python"))
            return classify_python(argv + 1);
        if (among(name, SHELLS))
            return enter_shell ? classify_shell(argv + 1) : (struct command){.kind = COMMAND_SHELL};
        struct command command = classify_word(name, argv + 1);
        if (wrapped && !is_script(name) && may_be_value(argv, &command))
            continue;
        wrapped |= among(name, WRAPPERS);
        if (command.kind != COMMAND_PROGRAM || !wrapped || is_script(name))
            return command;
    }
    return (struct command){.kind = COMMAND_PROGRAM};
}

struct command command_classify(char *const *argv)
{
    return classify(argv, true);
}

bool command_is_launcher(const struct command *command)
{
    return command->kind == COMMAND_TORCHRUN || command->kind == COMMAND_LAUNCHER;
}

bool command_is_shell_script(const char *head)
{
    if (!text_after(head, "#!"))
        return false;
    char *line = must_format("%.*s", (int)strcspn(head + 2, "\r\n"), head + 2);
    struct strlist words = {0};
    strlist_split(&words, line, " \t");
    bool shell = classify(words.items, false).kind == COMMAND_SHELL;
    strlist_clear(&words);
    free(line);
    return shell;
}

enum script_kind command_scan_script(const char *script)
{
    static const char breaks[] = " \t\r\n;&|()`'\"=<>{}[],\\";
    enum script_kind kind = SCRIPT_PLAIN;
    for (const char *at = script; *(at += strspn(at, breaks));) {
        size_t length = strcspn(at, breaks);
        if (*at == '#' && (at == script || strchr(" \t\n", at[-1]))) {
            length = strcspn(at, "\n");
        } else {
            const char *slash = memrchr(at, '/', length), *start = slash ? slash + 1 : at;
            char word[32];
            snprintf(word, sizeof(word), "%.*s", (int)(at + length - start), start);
            if (among(word, STEP_STARTERS))
                return SCRIPT_STEPS;
            if (strcmp(word, "ddp-run") == 0)
                kind = SCRIPT_DDP_RUN;
        }
        at += length;
    }
    return kind;
}

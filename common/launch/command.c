/* command.c - recognise launchers in a task's command line and in a batch script. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/command.h"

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
#define SRUN_VALUE_FLAGS                                                                       \
    " -N -n -c -w -x -r -G -t -o -e -J -D --nodes --ntasks --ntasks-per-node --cpus-per-task " \
    "--nodelist --exclude --gres --gpus --gpus-per-node --jobid --mem --time --output "
/* true, env and printenv are in neither set: people try out a launch with them. */
#define DISPLAYS                                                                                \
    " hostname echo printf date sleep uname uptime whoami id pwd which ls df du free ps nproc " \
    "lscpu lspci lstopo ip ifconfig ibstat ibstatus ibv_devinfo getent nvidia-smi rocm-smi nvcc "
#define CHORES                                                                                    \
    " mkdir rmdir rm cp mv ln touch chmod chown chgrp install mktemp stat find sync dd cat head " \
    "tail wc grep sed tee tar zip unzip gzip gunzip pigz unpigz bzip2 bunzip2 xz unxz zstd "      \
    "unzstd "                                                                                     \
    "lz4 7z unsquashfs md5sum sha1sum sha256sum rsync scp rclone wget curl aws gsutil s5cmd "     \
    "git pip pip3 lfs sbcast kill pkill killall "
#define MAX_SRUN_LINE 1024

bool word_among(const char *word, const char *set)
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

static struct command classify_word(char *const *word)
{
    const char *name = base_name(*word);
    struct command command = {.kind = COMMAND_PROGRAM, .argv = word};
    snprintf(command.name, sizeof(command.name), "%s", name);
    if (word_among(name, TORCHRUNS)) {
        command.kind = COMMAND_TORCHRUN;
    } else if (word_among(name, LAUNCHERS)) {
        command.kind = COMMAND_LAUNCHER;
    } else if (word_among(name, SHELLS)) {
        command.kind = COMMAND_SHELL;
    } else if (word_among(name, MPI_DAEMONS) || text_after(name, "hydra_") ||
               strcmp(name, "hydra") == 0) {
        /* A script called hydra_train.py is not MPICH's. */
        command.kind = strchr(name, '.') ? COMMAND_PROGRAM : COMMAND_MPI_DAEMON;
    } else {
        command.purpose = PURPOSE_WORK;
        if (word_among(name, CHORES))
            command.purpose = PURPOSE_CHORE;
        else if (word_among(name, DISPLAYS))
            command.purpose = PURPOSE_DISPLAY;
    }
    return command;
}

static struct command classify_python(char *const *argv)
{
    while (*argv && (*argv)[0] == '-' && strcmp(*argv, "-c") != 0)
        argv += 1 + (argv[1] && word_among(*argv, " -W -X "));
    struct command command = *argv ? classify_word(argv) : (struct command){0};
    if (command_is_launcher(&command))
        return command;
    bool chore = *argv && word_among(*argv, " pip venv tarfile zipfile compileall ");
    return (struct command){.kind = COMMAND_PROGRAM,
                            .purpose = chore ? PURPOSE_CHORE : PURPOSE_WORK,
                            .python = true,
                            .argv = *argv ? argv : NULL};
}

static bool is_script(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && word_among(dot, " .py .sh ");
}

/* A wrapper's flags are not known, so a name after one may be its value: `conda run -n deepspeed`.
 * Only torchrun's names are too special for that. */
static bool may_be_value(char *const *word, const struct command *command)
{
    return command->kind != COMMAND_TORCHRUN && word[-1][0] == '-' && !strchr(word[-1], '=') &&
           strcmp(word[-1], "--") != 0;
}

struct command command_unwrap(char *const *argv)
{
    bool wrapped = false;
    for (; argv && *argv; argv++) {
        const char *name = base_name(*argv);
        if (wrapped && strchr(*argv, '='))
            continue;
        if (text_after(name, "python"))
            return classify_python(argv + 1);
        struct command command = classify_word(argv);
        if (command.kind == COMMAND_SHELL)
            return command;
        if (wrapped && !is_script(name) && may_be_value(argv, &command))
            continue;
        wrapped |= word_among(name, WRAPPERS);
        if (command.kind != COMMAND_PROGRAM || command.purpose != PURPOSE_WORK || !wrapped ||
            is_script(name))
            return command;
    }
    return (struct command){.kind = COMMAND_PROGRAM};
}

/* The text that follows a shell's -c, or NULL. */
static const char *inline_script(const struct command *command)
{
    char *const *shell = command->argv;
    return command->kind == COMMAND_SHELL && shell[1] && word_among(shell[1], " -c -lc -ec ")
               ? shell[2]
               : NULL;
}

static bool is_brief_word(char *const *word)
{
    const char *name = base_name(*word);
    return word_among(name, " true printenv cd awk cut tr sort ") ||
           (classify_word(word).purpose != PURPOSE_WORK && strcmp(name, "sleep") != 0);
}

bool command_is_brief(const struct command *command)
{
    const char *script = command->argv ? inline_script(command) : NULL;
    if (!script)
        return command->python ? command->purpose == PURPOSE_CHORE
                               : command->argv && is_brief_word(command->argv);
    struct strlist parts = {0};
    bool brief = true;
    strlist_split(&parts, script, ";&|\n(`");
    for (size_t i = 0; i < parts.count; i++) {
        char *word = parts.items[i] + strspn(parts.items[i], " \t");
        word[strcspn(word, " \t)")] = '\0';
        /* The rest of a redirection such as 2>&1. */
        brief &= !word[strspn(word, "12\"")] || is_brief_word(&word);
    }
    strlist_clear(&parts);
    return brief;
}

struct command command_classify(char *const *argv)
{
    struct command command = command_unwrap(argv);
    const char *script = inline_script(&command);
    if (!script || strpbrk(script, ";&|\n"))
        return command;
    struct strlist words = {0};
    strlist_split(&words, script, " \t");
    size_t settings = 0;
    while (settings < words.count && strchr(words.items[settings], '='))
        settings++;
    struct command inner = words.count ? command_unwrap(words.items + settings) : command;
    strlist_clear(&words);
    inner.argv = command.argv;
    return command_is_launcher(&inner) ? inner : command;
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
    bool shell = command_unwrap(words.items).kind == COMMAND_SHELL;
    strlist_clear(&words);
    free(line);
    return shell;
}

/* Whether the rest of an srun's line starts a utility. In doubt it does not. */
static bool starts_utility(const char *rest)
{
    char *line = must_format("%.*s", (int)strnlen(rest, MAX_SRUN_LINE), rest);
    for (char *joint = line; (joint = strstr(joint, "\\\n"));)
        joint[0] = joint[1] = ' ';
    line[strcspn(line, "\n;&|)`<>")] = '\0';
    struct strlist words = {0};
    strlist_split(&words, line, " \t\r\"'");
    size_t at = 0;
    while (at < words.count && words.items[at][0] == '-') {
        const char *flag = words.items[at];
        at += 1 + (word_among(flag, SRUN_VALUE_FLAGS) || flag[strlen(flag) - 1] == '=');
    }
    bool utility = at < words.count && (classify_word(&words.items[at]).purpose != PURPOSE_WORK ||
                                        word_among(base_name(words.items[at]), " true printenv "));
    strlist_clear(&words);
    free(line);
    return utility;
}

/* Whether a word of a batch script looks like the start of its real work. */
static bool starts_work(const char *at, const char *name, bool first_of_line)
{
    return text_after(name, "python") || word_among(name, TORCHRUNS) ||
           word_among(name, LAUNCHERS) || (first_of_line && text_after(at, "./"));
}

enum script_kind command_scan_script(const char *script)
{
    static const char breaks[] = " \t\r\n;&|()`'\"=<>{}[],\\";
    bool ddp_run = false, utilities = false, work_follows = false, first_of_line = true;
    for (const char *at = script; *at;) {
        size_t length = strcspn(at, breaks);
        if (length == 0) {
            first_of_line |= strchr("\n;&", *at++) != NULL;
            continue;
        }
        if (*at == '#' && (at == script || strchr(" \t\n", at[-1]))) {
            at += strcspn(at, "\n");
            continue;
        }
        const char *slash = memrchr(at, '/', length), *start = slash ? slash + 1 : at;
        char word[32];
        snprintf(word, sizeof(word), "%.*s", (int)(at + length - start), start);
        bool utility = strcmp(word, "srun") == 0 && starts_utility(at + length);
        if (word_among(word, STEP_STARTERS) && !utility)
            return SCRIPT_STEPS;
        utilities |= utility;
        work_follows |= utilities && starts_work(at, word, first_of_line);
        ddp_run |= strcmp(word, "ddp-run") == 0;
        first_of_line = false;
        at += length;
    }
    if (ddp_run)
        return SCRIPT_DDP_RUN;
    if (!utilities)
        return SCRIPT_PLAIN;
    if (work_follows)
        return SCRIPT_UTILITY_STEPS;
    return SCRIPT_STEPS;
}

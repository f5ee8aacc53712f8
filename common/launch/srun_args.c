/* srun_args.c - read srun's command line before srun does.
 *
 * The MPI type and the GRES flags can be set only before srun parses its options, so the plugin
 * has to find its own flags itself. To see where the program starts, it must know which flags take
 * the next word. Every release of Slurm and every other plugin adds long flags, so the lists here
 * are never complete: after any other long flag, the next word is the program if it can be run. */
#include "common/base/process.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/srun_args.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char short_with_value[] = "ABCDFGJLMNSTWabcdeimnopqrtwx";
static const char short_with_optional_value[] = "IKk";

/* Each name is followed by a blank. */
static const char long_without_value[] =
    "async bcast compress consolidate-segments container-entrypoint container-entrypoint-log "
    "container-mount-home container-readonly container-remap-root container-writable contiguous "
    "ddp-explain debugger-test disable-status exact exclusive external-launcher get-user-env "
    "help hold immediate interactive kill-on-bad-exit label multi-prog nice no-allocate "
    "no-container-entrypoint no-container-mount-home no-container-remap-root no-kill "
    "oom-kill-step overcommit overlap oversubscribe parsable preserve-env propagate pty quiet "
    "quit-on-interrupt reboot resv-ports send-libs spread-job spread-segments stepmgr test-only "
    "unbuffered usage use-min-nodes verbose version wait-for-children whole x11 ";

/* Those whose value may well be the name of a program, or whose name starts one above. */
static const char long_with_value[] =
    "account bb bbf bcast-exclude cluster-constraint clusters comment constraint container "
    "container-id container-image container-name container-save context ddp ddp-report epilog "
    "error exclude export extra gid gres input job-name licenses mail-user mcs-label mem-bind "
    "network nodefile nodelist open-mode output partition prefer prolog qos reservation "
    "task-epilog task-prolog uid wait wckey ";

/* getopt accepts any unambiguous start of a name; `shortest` is the least that is one. */
static const struct watched {
    const char *name;
    size_t shortest;
    char letter;
    size_t offset;
} watched[] = {
    {"mpi", 2, 0, offsetof(struct srun_args, mpi)},
    {"ntasks", 6, 'n', offsetof(struct srun_args, ntasks)},
    {"nodes", 5, 'N', offsetof(struct srun_args, nodes)},
    {"nodelist", 5, 'w', offsetof(struct srun_args, nodelist)},
    {"nodefile", 5, 'F', offsetof(struct srun_args, nodefile)},
    {"exclude", 6, 'x', offsetof(struct srun_args, exclude)},
    {"relative", 3, 'r', offsetof(struct srun_args, relative)},
    {"input", 3, 'i', offsetof(struct srun_args, input)},
    {"gres", 4, 0, offsetof(struct srun_args, gres)},
    {"overlap", 5, 0, offsetof(struct srun_args, overlap)},
    {"wait", 4, 'W', offsetof(struct srun_args, wait)},
    {"interactive", 3, 0, offsetof(struct srun_args, interactive)},
    {"ignore-signals", 2, 0, offsetof(struct srun_args, ignore_signals)},
    {"jobid", 4, 0, offsetof(struct srun_args, job_id)},
    {"het-group", 3, 0, offsetof(struct srun_args, het_group)},
    {"cpu-bind", 5, 0, offsetof(struct srun_args, cpu_bind)},
    {"cpu_bind", 4, 0, offsetof(struct srun_args, cpu_bind)},
    {"gpu-bind", 5, 0, offsetof(struct srun_args, gpu_bind)},
    {"tres-bind", 6, 0, offsetof(struct srun_args, tres_bind)},
    {"gres-flags", 5, 0, offsetof(struct srun_args, gres_flags)},
    {"gpus-per-task", 10, 0, offsetof(struct srun_args, gpus_per_task)},
    {"tres-per-task", 6, 0, offsetof(struct srun_args, tres_per_task)},
    {"ntasks-per-gpu", 12, 0, offsetof(struct srun_args, ntasks_per_gpu)},
    {"container-image", 11, 0, offsetof(struct srun_args, container)},
    {"container-name", 11, 0, offsetof(struct srun_args, container)},
    {"async", 2, 0, offsetof(struct srun_args, async)},
    {"pty", 2, 0, offsetof(struct srun_args, pty)},
    {"kill-on-bad-exit", 1, 'K', offsetof(struct srun_args, kill_on_bad_exit)},
    {"no-kill", 4, 'k', offsetof(struct srun_args, no_kill)},
};

static bool abbreviates(const char *word, size_t length, const char *name, size_t shortest)
{
    return length >= shortest && strncmp(word, name, length) == 0;
}

/* Whether the word starts a name in the list, or if `whole`, is one. */
static bool listed(const char *list, const char *word, size_t length, bool whole)
{
    for (; *list; list += strcspn(list, " ") + 1)
        if (abbreviates(word, length, list, whole ? strcspn(list, " ") : 1))
            return true;
    return false;
}

/* srun looks on PATH and in the working folder. */
static bool can_be_run(const char *word)
{
    char *path = process_find(word, getenv("PATH"));
    struct stat file;
    bool can = stat(path ? path : word, &file) == 0 && S_ISREG(file.st_mode) &&
               (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
    free(path);
    return can;
}

/* If a flag of ours follows, reading on is the lesser risk: Slurm's own parse later discards one
 * that is the program's, but cannot restore one that we missed. */
static bool starts_command(char *const *rest)
{
    for (char *const *word = rest + 1; *word; word++)
        if (text_after(*word, "--ddp"))
            return false;
    return can_be_run(rest[0]);
}

/* Whether the first of `rest` is the value of the flag that `word` names. */
static bool takes_value(const char *word, size_t length, char *const *rest)
{
    if (!*rest || **rest == '-')
        return false;
    if (listed(long_with_value, word, length, true))
        return true;
    if (listed(long_without_value, word, length, false))
        return false;
    return listed(long_with_value, word, length, false) || !starts_command(rest);
}

static void note(struct srun_args *args, const struct watched *flag, const char *value)
{
    *(const char **)((char *)args + flag->offset) = value;
}

/* These return how many words the flag takes up. */

static int scan_long(struct srun_args *args, char *const *argv)
{
    const char *word = argv[0] + 2;
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : "";
    int words = 1;
    if (!word[length] && takes_value(word, length, argv + 1))
        value = argv[words++];
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        if (abbreviates(word, length, watched[i].name, watched[i].shortest))
            note(args, &watched[i], value);
    for (enum option_id id = 0; id < USER_OPTION_COUNT; id++)
        if (abbreviates(word, length, option_names(id)->flag, id == OPTION_DDP ? 3 : 5))
            args->own[id] = value;
    return words;
}

static int scan_short(struct srun_args *args, char *const *argv)
{
    for (const char *at = argv[0] + 1; *at; at++) {
        bool required = strchr(short_with_value, *at);
        if (!required && !strchr(short_with_optional_value, *at))
            continue;
        bool separate = required && !at[1] && argv[1];
        for (size_t i = 0; i < COUNT_OF(watched); i++)
            if (watched[i].letter == *at)
                note(args, &watched[i], separate ? argv[1] : at + 1);
        return 1 + separate;
    }
    return 1;
}

struct srun_args srun_args_scan(char *const *argv)
{
    struct srun_args args = {0};
    bool in_command = false;
    for (argv += *argv != NULL; *argv;) {
        const char *word = *argv;
        if (strcmp(word, ":") == 0) {
            args.heterogeneous = true;
            in_command = false;
            argv++;
        } else if (in_command) {
            argv++;
        } else if (word[0] != '-' || !word[1] || strcmp(word, "--") == 0) {
            in_command = true;
            argv += word[0] == '-' && word[1];
            if (!args.command && *argv)
                args.command = argv;
        } else {
            argv += word[1] == '-' ? scan_long(&args, argv) : scan_short(&args, argv);
        }
    }
    return args;
}

bool srun_args_bind_cpus(const char *value)
{
    struct strlist words = {0};
    bool binds = false;
    strlist_split(&words, value, ",");
    for (size_t i = 0; i < words.count; i++) {
        size_t length = strlen(words.items[i]);
        binds |= !abbreviates(words.items[i], length, "verbose", 1) &&
                 !abbreviates(words.items[i], length, "quiet", 1);
    }
    strlist_clear(&words);
    return binds;
}

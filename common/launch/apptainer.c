/* apptainer.c - read the command line of `apptainer exec` or `singularity exec`. */
#include "common/launch/apptainer.h"
#include "common/launch/command.h"

#include <stdio.h>
#include <string.h>

#define SWITCHES                                                                              \
    " allow-setuid cleanenv compat contain containall debug disable-cache fakeroot ipc "      \
    "keep-privs "                                                                             \
    "net no-eval no-home no-https no-init no-oci no-pid no-privs no-umask nocolor nv nvccli " \
    "oom-kill-disable pid quiet rocm sharens silent unsquash userns uts verbose writable "    \
    "writable-tmpfs "
#define WITH_VALUE                                                                               \
    " add-caps app apply-cgroups authfile bind blkio-weight config cpu-shares cpus cpuset-cpus " \
    "cpuset-mems cwd dns drop-caps env env-file fusemount home hostname memory "                 \
    "memory-reservation memory-swap mount netns-path network network-args no-mount overlay "     \
    "pem-path pids-limit pwd scratch security workdir "

/* These return how many words the flag takes up, or 0 if it is not known. */

static size_t long_flag(char *const *word)
{
    char name[32];
    size_t length = strcspn(*word + 2, "=");
    const char *value = (*word)[2 + length] ? *word + 2 + length : word[1];
    snprintf(name, sizeof(name), "%.*s", (int)length, *word + 2);
    if (word_among(name, SWITCHES))
        return 1;
    /* The starter is found through /proc. */
    if (!word_among(name, WITH_VALUE) || !value ||
        (strcmp(name, "no-mount") == 0 && strstr(value, "proc")))
        return 0;
    return value == word[1] ? 2 : 1;
}

static size_t short_flags(char *const *word, const char *switches, const char *with_value)
{
    const char *rest = *word + 1 + strspn(*word + 1, switches);
    if (!*rest)
        return 1;
    if (!strchr(with_value, *rest))
        return 0;
    if (rest[1])
        return 1;
    if (word[1])
        return 2;
    return 0;
}

/* The position of the first word from `at` on that is no flag, or 0. */
static size_t skip_flags(char *const *argv, size_t at, const char *switches, const char *with_value)
{
    while (argv[at] && argv[at][0] == '-') {
        size_t words = argv[at][1] == '-' ? long_flag(argv + at)
                                          : short_flags(argv + at, switches, with_value);
        if (words == 0)
            return 0;
        at += words;
    }
    return argv[at] ? at : 0;
}

size_t apptainer_find_program(char *const *argv)
{
    if (!argv || !argv[0] || !word_among(basename(argv[0]), " apptainer singularity "))
        return 0;
    size_t verb = skip_flags(argv, 1, "dqsv", "c");
    if (!verb || strcmp(argv[verb], "exec") != 0)
        return 0;
    size_t image = skip_flags(argv, verb + 1, "Ccefinpuw", "BHSWo");
    return image && argv[image + 1] ? image + 1 : 0;
}

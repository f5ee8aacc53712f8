/* slurm_insides.c - all that the plugin does without a public interface of Slurm's. */
#include "spank_plugin/slurm_insides.h"

#include "common/base/proc.h"
#include "common/base/text.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_SCRIPT_BYTES = 4 << 20 };
enum { EARLY_FDS = 64 }; /* covers what slurmstepd opens before the pipes of its tasks */

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

bool insides_find_spool(struct sockaddr_un *folder)
{
    for (int fd = STDERR_FILENO + 1; fd < EARLY_FDS; fd++) {
        *folder = (struct sockaddr_un){0};
        getsockname(fd, (struct sockaddr *)folder, &(socklen_t){sizeof(*folder) - 1});
        if (folder->sun_family == AF_UNIX && folder->sun_path[0] == '/' &&
            socket_option(fd, SO_ACCEPTCONN)) {
            *strrchr(folder->sun_path, '/') = '\0';
            return true;
        }
    }
    return false;
}

void insides_hide_pmix_listener(void)
{
    for (int fd = STDERR_FILENO + 1; fd < EARLY_FDS; fd++)
        if (socket_option(fd, SO_ACCEPTCONN) && socket_option(fd, SO_PROTOCOL) == IPPROTO_TCP)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
}

bool insides_srun_is_debugged(void)
{
    const int *flag = dlsym(RTLD_DEFAULT, "MPIR_being_debugged");
    return flag && *flag;
}

static struct {
    void *flags;
    bool (*is_set)(void *flags, const char *name);
    char *(*get)(void *flags, const char *name);
    int (*set)(void *flags, const char *name, const char *value, bool early);
} slurm;

bool insides_find_flags(void)
{
    slurm.flags = dlsym(RTLD_DEFAULT, "opt");
    *(void **)&slurm.is_set = dlsym(RTLD_DEFAULT, "slurm_option_isset");
    *(void **)&slurm.get = dlsym(RTLD_DEFAULT, "slurm_option_get");
    *(void **)&slurm.set = dlsym(RTLD_DEFAULT, "slurm_option_set");
    return slurm.flags && slurm.is_set && slurm.get && slurm.set;
}

/* The text is Slurm's to free, and these commands are short-lived. */
const char *insides_flag(const char *name)
{
    return slurm.is_set(slurm.flags, name) ? slurm.get(slurm.flags, name) : NULL;
}

void insides_set_flag(const char *name, const char *value)
{
    slurm.set(slurm.flags, name, value, false);
}

/* The last --nodes or -N of the `words`, or `otherwise`. */
static long last_nodes_in(const struct strlist *words, long otherwise)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *value = text_after(word, "-N");
        if (!value)
            value = text_after(word, "--nodes");
        if (value)
            text_to_long(*value ? value + (*value == '=') : words->items[i + 1], 1, INT_MAX,
                         &otherwise);
    }
    return otherwise;
}

long insides_nodes_asked(void)
{
    const char *nodes = insides_flag("nodes"), *tasks = insides_flag("ntasks");
    long count = nodes ? strtol(nodes, NULL, 10) : 0;
    if (!tasks || strtol(tasks, NULL, 10) != count)
        return count;

    struct strlist argv = {0}, lines = {0}, directives = {0};
    proc_read_words(getpid(), "cmdline", &argv);
    char *script = NULL;
    size_t flags = 1; /* they end at the script, or at salloc's srun */
    for (; flags < argv.count && strcmp(basename(argv.items[flags]), "srun") != 0; flags++) {
        free(script);
        script = text_read_file(argv.items[flags], MOST_SCRIPT_BYTES);
        if (script && text_after(script, "#!"))
            break;
    }
    strlist_split(&lines, script, "\r\n");
    for (size_t i = 0; i < lines.count; i++)
        strlist_split(&directives, text_after(lines.items[i], "#SBATCH"), " \t");
    long asked =
        last_nodes_in(&(struct strlist){argv.items, flags}, last_nodes_in(&directives, count));
    free(script);
    strlist_clear(&argv);
    strlist_clear(&lines);
    strlist_clear(&directives);
    return asked > count ? asked : count;
}

void insides_before_fork(void (*call)(void))
{
    pthread_atfork(call, NULL, NULL);
}

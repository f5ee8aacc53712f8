/* slurm_insides.c - all that the plugin does without a public interface of Slurm's. */
#include "spank_plugin/slurm_insides.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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

void insides_before_fork(void (*call)(void))
{
    pthread_atfork(call, NULL, NULL);
}

/* process.c - start a child with exactly the descriptors it should have, and end it on time. */
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/process.h"
#include "common/base/strlist.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void process_close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    struct rlimit limit;
    int end = getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur > 65536 ? 65536 : limit.rlim_cur;
    for (int fd = first; fd < end; fd++)
        close(fd);
}

/* Leaves the spec's descriptors at 0, 1, 2... and `*report` just above them. */
static bool arrange_fds(const struct process_spec *spec, int *report)
{
    int count = (int)spec->fd_count, moved[PROCESS_MAX_FDS];

    /* Out of the way first, since a source may be another's target. */
    if ((*report = fcntl(*report, F_DUPFD_CLOEXEC, count + 1)) < 0)
        return false;
    for (int i = 0; i < count; i++) {
        int source = spec->fds[i] == PROCESS_DEV_NULL ? open("/dev/null", O_RDWR) : spec->fds[i];
        if ((moved[i] = fcntl(source, F_DUPFD, count + 1)) < 0)
            return false;
    }
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return false;
    if (dup3(*report, count, O_CLOEXEC) < 0)
        return false;
    *report = count;
    process_close_from(count + 1);
    return true;
}

static void reset_signals(bool ignore_sigterm)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, number == SIGTERM && ignore_sigterm ? SIG_IGN : SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Unlike an alarm, such a timer does not survive the exec. glibc's wrappers may allocate. */
static void die_unless_exec_within(int seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int timer;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0)
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds},
                NULL);
}

/* Runs before the exec, perhaps in the parent's memory, so it changes none but its stack. */
static _Noreturn void become_child(const struct process_spec *spec, pid_t parent, int report)
{
    if (!spec->outlives)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (spec->exec_seconds > 0)
        die_unless_exec_within(spec->exec_seconds);
    if (getppid() == parent && arrange_fds(spec, &report)) {
        for (size_t i = 0; i < spec->limit_count; i++) {
            const struct process_limit *wanted = &spec->limits[i];
            struct rlimit limit;
            if (getrlimit(wanted->resource, &limit) == 0) {
                limit.rlim_cur = wanted->soft < limit.rlim_max ? wanted->soft : limit.rlim_max;
                setrlimit(wanted->resource, &limit);
            }
        }
        reset_signals(spec->ignore_sigterm);
        execve(spec->argv[0], spec->argv, spec->env);
    }
    int error = errno;
    _exit(write(report, &error, sizeof(error)) < 0 ? 126 : 127);
}

/* Signals stay blocked until the child has dropped the parent's handlers. */
static pid_t make_child(const struct process_spec *spec, int report)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* posix_spawn can set no deadline, death signal or limit. */
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    volatile pid_t parent = spec->sibling ? getppid() : getpid(); /* it lives across vfork() */
    pid_t pid;
    if (spec->sibling)
        pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    else
        pid = spec->exec_seconds > 0 ? vfork() : fork();
    if (pid == 0)
        become_child(spec, parent, report);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

pid_t process_start(const struct process_spec *spec)
{
    int report[2], error = 0;
    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;
    pid_t pid = make_child(spec, report[1]);
    if (pid < 0)
        error = errno;
    close(report[1]);

    /* An exec that hangs on a dead file system is left to the caller's own deadline. */
    struct pollfd outcome = {.fd = report[0], .events = POLLIN};
    if (pid > 0 && poll(&outcome, 1, 1000) > 0 && read(report[0], &error, sizeof(error)) > 0)
        process_wait(pid, 1, NULL);
    close(report[0]);
    if (error)
        debug_log("%s cannot start: %s", spec->argv[0], strerror(error));
    else
        debug_log("started %s as process %d", spec->argv[0], (int)pid);
    errno = error;
    return error ? -1 : pid;
}

int process_open_fd(pid_t pid)
{
#ifdef SYS_pidfd_open
    return (int)syscall(SYS_pidfd_open, pid, 0);
#else
    (void)pid;
    return -1;
#endif
}

bool process_wait(pid_t pid, double seconds, int *status)
{
    double deadline = clock_awake() + seconds;
    struct pollfd exited = {.fd = process_open_fd(pid), .events = POLLIN};
    pid_t reaped;
    for (int ms; (reaped = waitpid(pid, status, WNOHANG)) == 0 && (ms = clock_poll_ms(deadline));)
        poll(&exited, 1, exited.fd < 0 ? 1 : ms);
    if (exited.fd >= 0)
        close(exited.fd);
    return reaped != 0;
}

bool process_kill(pid_t pid, double seconds)
{
    kill(pid, SIGKILL);
    bool ended = process_wait(pid, seconds, NULL);
    if (!ended)
        debug_log("process %d is still there %.0f s after SIGKILL", (int)pid, seconds);
    return ended;
}

void process_ignore_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        if (number != SIGCHLD)
            signal(number, SIG_IGN);
}

rlim_t process_raise_open_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit.rlim_cur;
}

char *process_find(const char *name, const char *search)
{
    if (strchr(name, '/'))
        return must_strdup(name);
    struct strlist folders = {0};
    strlist_split(&folders, search, ":");
    char *path = NULL;
    for (size_t i = 0; i < folders.count && !path; i++) {
        path = must_format("%s/%s", folders.items[i], name);
        if (access(path, X_OK) != 0) {
            free(path);
            path = NULL;
        }
    }
    strlist_clear(&folders);
    return path;
}

char *process_installed(const char *file, const char *name)
{
    static const char *const ways[] = {".", "../libexec/" PACKAGE, "../../libexec/" PACKAGE};
    char own[PATH_MAX], folder[PATH_MAX];
    const char *from = realpath(file ? file : "/proc/self/exe", own) ? dirname(own) : NULL;
    for (size_t i = 0; from && i < COUNT_OF(ways); i++) {
        char *way = must_format("%s/%s", from, ways[i]);
        char *path = realpath(way, folder) ? must_format("%s/%s", folder, name) : NULL;
        free(way);
        if (path && (i > 0 || access(path, F_OK) == 0 || strcmp(basename(folder), PACKAGE) == 0))
            return path;
        free(path);
    }
    return must_format(DDP_LIBEXEC_DIR "/%s", name);
}

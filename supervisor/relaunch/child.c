/* child.c - the relauncher's children, and the signals that are meant for srun. */
#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "supervisor/relaunch/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define CANCEL_SECONDS 3

static const int held[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};

void child_hold_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        sigaddset(&set, held[i]);
    sigaddset(&set, SIGPIPE);
    alarm(0); /* srun --wait sets one */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &set, NULL);
}

void child_release_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int child_pending_signal(void)
{
    sigset_t set;
    sigpending(&set);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        if (sigismember(&set, held[i]))
            return held[i];
    return 0;
}

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    return child && (waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT) || info.si_pid);
}

bool child_await_input(pid_t child, int fd, double deadline)
{
    for (;;) {
        int ms = has_ended(child) ? 0 : clock_poll_ms(deadline);
        if (child_pending_signal())
            return false;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ms) > 0)
            return true;
        if (ms == 0)
            return false;
    }
}

bool child_pause(double deadline)
{
    child_await_input(0, -1, deadline);
    return !child_pending_signal();
}

int child_end(pid_t child, double seconds)
{
    int status = 0;
    if (process_wait(child, child_pending_signal() ? 0 : seconds, &status))
        return status;
    kill(child, SIGTERM);
    if (!process_wait(child, CANCEL_SECONDS, NULL))
        process_kill(child, CANCEL_SECONDS);
    return 0;
}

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

static void mask_signals(int how)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        sigaddset(&set, held[i]);
    sigaddset(&set, SIGPIPE);
    sigprocmask(how, &set, NULL);
}

void child_hold_signals(void)
{
    mask_signals(SIG_BLOCK);
    alarm(0); /* srun --wait sets one */
    signal(SIGCHLD, SIG_DFL);
}

void child_release_signals(void)
{
    mask_signals(SIG_UNBLOCK);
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

/* If srun is killed, a child of its own cancels the step. */
void child_end(pid_t child, double seconds)
{
    if (process_wait(child, child_pending_signal() ? 0 : seconds, NULL))
        return;
    kill(child, SIGTERM);
    if (!process_wait(child, CANCEL_SECONDS, NULL))
        process_kill(child, CANCEL_SECONDS);
}

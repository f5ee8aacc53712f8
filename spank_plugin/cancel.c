/* cancel.c - remember that srun was told to end, which it tells no plugin.
 *
 * The agents see most cancels, but not one that comes when the step is ending anyway. So a handler
 * notes the signal, and hands it on. From Slurm 26.05 srun has handlers of its own. Before, it
 * blocks the signals and has a thread wait for them; the kernel prefers a main thread that does not
 * block them. */
#include "spank_plugin/cancel.h"

#include "common/base/alloc.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <ucontext.h>
#include <unistd.h>

/* Not SIGINT, as one Ctrl-C only makes srun print the tasks' state. */
static const int ending[] = {SIGTERM, SIGHUP, SIGQUIT};

static void (*sruns_handlers[NSIG])(int);
static volatile sig_atomic_t noted;

static void note_signal(int number, siginfo_t *info, void *context)
{
    (void)info;
    int error = errno;
    noted = number;
    if (sruns_handlers[number] != SIG_DFL) {
        sruns_handlers[number](number);
    } else {
        /* This thread blocks it from now on, so it goes to the next, and in the end to srun's. */
        sigaddset(&((ucontext_t *)context)->uc_sigmask, number);
        kill(getpid(), number);
    }
    errno = error;
}

void cancel_listen(void)
{
    struct sigaction ours = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (size_t i = 0; i < COUNT_OF(ending); i++) {
        int number = ending[i];
        struct sigaction sruns;
        sigaction(number, NULL, &sruns);
        bool is_awaited = sruns.sa_handler == SIG_DFL && sigismember(&mask, number);
        bool is_handled = sruns.sa_handler != SIG_DFL && sruns.sa_handler != SIG_IGN &&
                          !(sruns.sa_flags & SA_SIGINFO);
        if (!is_awaited && !is_handled)
            continue;
        sruns_handlers[number] = sruns.sa_handler;
        sigaction(number, &ours, NULL);
        sigdelset(&mask, number);
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void cancel_pass_on(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(ending); i++)
        sigaddset(&set, ending[i]);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    if (noted)
        raise(noted);
}

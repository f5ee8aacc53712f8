/* front.c - the process that the user started: it passes signals to the keeper, and waits.
 *
 * There are two processes so that either can be killed, and the other still ends the ranks. */
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "tools/run/complain.h"
#include "tools/run/descendants.h"
#include "tools/run/front.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEPER_NAME "ddp-keeper"

bool front_is_interrupt(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

/* A signal that ddp-run was started to ignore, as by nohup, stays ignored. */
static sigset_t watched_signals(void)
{
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                    SIGUSR1, SIGUSR2, SIGALRM, SIGURG};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGPIPE); /* so that a write fails instead */
    for (size_t i = 0; i < COUNT_OF(forwarded); i++) {
        struct sigaction action;
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, forwarded[i]);
    }
    return set;
}

/* Whoever signals ddp-run by name must not hit the keeper too. */
static void rename_keeper(int argc, char **argv)
{
    size_t room = 0;
    for (int i = 0; i < argc && argv[i] == argv[0] + room; i++)
        room += strlen(argv[i]) + 1;
    memset(argv[0], 0, room);
    snprintf(argv[0], room, "%s", KEEPER_NAME);
    prctl(PR_SET_NAME, KEEPER_NAME);
}

/* A shell leaves a loop on Ctrl-C only if the command died of it. */
static void die_of(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
}

static _Noreturn void serve(pid_t keeper, int channel, const sigset_t *watched)
{
    sigset_t seen;
    sigemptyset(&seen);
    int status = 0;
    while (waitpid(keeper, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(watched, NULL);
        unsigned char byte = (unsigned char)number;
        if (number > 0 && number != SIGCHLD && number != SIGPIPE) {
            sigaddset(&seen, number);
            if (write(channel, &byte, 1) < 0)
                continue; /* the keeper has ended, or has thousands to catch up with */
        }
    }
    if (WIFSIGNALED(status)) {
        descendants_kill();
        print_line("error: " KEEPER_NAME " was ended by signal %d (%s), and the ranks with it",
                   WTERMSIG(status), strsignal(WTERMSIG(status)));
        output_exit(128 + WTERMSIG(status));
    }
    int number = WEXITSTATUS(status) - 128;
    if (front_is_interrupt(number) && sigismember(&seen, number))
        die_of(number);
    output_exit(WEXITSTATUS(status));
}

struct front front_start_keeper(int argc, char **argv)
{
    struct front front;
    sigset_t watched = watched_signals();
    int ends[2];
    sigprocmask(SIG_BLOCK, &watched, &front.rank_mask);
    descendants_adopt();
    front.signals = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
    pid_t keeper = front.signals < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork();
    if (keeper < 0)
        complain(STATUS_FAULT, NULL, "cannot start a process: %s", strerror(errno));
    if (keeper > 0) {
        close(ends[0]);
        serve(keeper, ends[1], &watched);
    }
    close(ends[1]);
    front.channel = ends[0];
    descendants_adopt();
    rename_keeper(argc, argv);
    return front;
}

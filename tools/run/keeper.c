/* keeper.c - the ranks' parent: start them, pass signals on, and end all when one fails.
 *
 * The ranks stay in ddp-run's process group, so the terminal treats them as any program: they can
 * read it, and Ctrl-C and Ctrl-Z reach them. Such a signal must not be sent to them again, nor one
 * from Slurm, which signals all of a step. It is known by reaching both the front and the keeper
 * within a moment; a signal that reached only one of them is forwarded. */
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/print.h"
#include "common/launch/inbox.h"
#include "common/launch/mailbox.h"
#include "common/step/messages.h"
#include "tools/run/descendants.h"
#include "tools/run/grace.h"
#include "tools/run/keeper.h"
#include "tools/run/labels.h"
#include "tools/run/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIGNAL_MOMENT 0.1  /* from the front to the keeper, of a signal that is sent to all */
#define RELAY_SECONDS 1    /* and the other way, which needs the front to be scheduled */
#define SETTLE_SECONDS 1   /* for ranks that are failing alike to print why, before SIGTERM */
#define PAUSE_SECONDS 5    /* in which no rank works, before the grace ends */
#define AGENT_SECONDS 8    /* for its last words, and its supervisor's */
#define VERDICT_SECONDS 90 /* for a failed check to be told, reported and requeued */

enum { AT_FRONT = 1, AT_KEEPER = 2 };

struct child {
    pid_t pid;             /* 0 once it has ended */
    volatile bool started; /* the check is over; set by the rank, in memory that both share */
};

struct keeper {
    const struct run *run;
    const struct front *front;
    struct meeting *meeting;
    struct labels *labels;
    struct step_sockets sockets;
    struct child *ranks;
    long running;

    struct {
        unsigned where; /* 0 if none is pending */
        double due;
        bool ever;
    } signals[NSIG];
    bool abandoned; /* the front is gone */

    int status;                  /* of the first failure */
    double term_time, kill_time; /* when all descendants get those signals */
    bool terminated;             /* they have had the first */
    double notice_time;          /* when the user is told why they go on */
    double grace_time;           /* when a grace that goes by the ranks' work began; or 0 */
    struct grace grace;
};

static _Noreturn void become_rank(struct keeper *keeper, long local_id, pid_t parent)
{
    const struct run *run = keeper->run;
    char *const *argv = run->arguments.program.items;
    struct strlist env = {0};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(STATUS_FAULT);
    sigprocmask(SIG_SETMASK, &keeper->front->rank_mask, NULL);
    int status = rank_prepare(run, local_id, &keeper->sockets, &env);
    if (status != 0)
        _exit(status);
    output_await(NULL);

    int nothing = local_id > 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    int terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    labels_attach(keeper->labels, local_id);
    keeper->ranks[local_id].started = true;
    execvpe(argv[0], argv, env.items);

    int error = errno;
    keeper->ranks[local_id].started = false;
    dup2(terminal, STDERR_FILENO);
    if (local_id == 0)
        print_line("error: cannot run %s: %s", argv[0],
                   error == ENOENT ? "it, or the interpreter that it names, is missing"
                                   : strerror(error));
    output_exit(rank_exec_status(error));
}

/* Has all descendants ended after `delay`, unless that is due sooner. */
static void plan_end(struct keeper *keeper, double delay)
{
    double start = clock_awake() + delay, end = start + (double)keeper->run->arguments.grace;
    if (end < keeper->kill_time) {
        keeper->term_time = start;
        keeper->kill_time = end;
    }
}

static bool start_ranks(struct keeper *keeper)
{
    const struct world *world = &keeper->run->world;
    pid_t self = getpid();
    keeper->ranks = mmap(NULL, (size_t)world->local_count * sizeof(struct child),
                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (keeper->ranks == MAP_FAILED)
        return false;
    if (keeper->run->arguments.label &&
        !(keeper->labels = labels_create(world->first_rank, world->local_count, world->size)))
        return false;
    keeper->sockets = link_open_sockets();
    for (long id = 0; id < world->local_count; id++) {
        pid_t pid = fork();
        if (pid == 0)
            become_rank(keeper, id, self);
        if (pid < 0)
            return false;
        keeper->ranks[id].pid = pid;
        keeper->running++;
    }
    return labels_start(keeper->labels);
}

static void note_signal(struct keeper *keeper, int number, unsigned where)
{
    if (number <= 0 || number >= NSIG || number == SIGCHLD || number == SIGPIPE)
        return;
    if (!keeper->signals[number].where)
        keeper->signals[number].due =
            clock_awake() + (where == AT_FRONT ? SIGNAL_MOMENT : RELAY_SECONDS);
    keeper->signals[number].where |= where;
    if (keeper->signals[number].where == (AT_FRONT | AT_KEEPER))
        keeper->signals[number].where = 0;
    keeper->signals[number].ever = true;
}

static void read_front(struct keeper *keeper)
{
    unsigned char number;
    ssize_t got;
    while ((got = read(keeper->front->channel, &number, 1)) > 0)
        note_signal(keeper, number, AT_FRONT);
    keeper->abandoned = got == 0;
}

/* Returns the first child to end since the last call, or 0. */
static pid_t read_own_signals(struct keeper *keeper, unsigned where)
{
    struct signalfd_siginfo info;
    pid_t first = 0;
    while (read(keeper->front->signals, &info, sizeof(info)) == sizeof(info)) {
        if (info.ssi_signo == SIGCHLD && !first)
            first = (pid_t)info.ssi_pid;
        note_signal(keeper, (int)info.ssi_signo, where);
    }
    return first;
}

/* Waits for a signal, a child's end or the front's. Returns as read_own_signals() does. */
static pid_t await_news(struct keeper *keeper, double deadline)
{
    struct pollfd inputs[] = {{.fd = keeper->front->channel, .events = POLLIN},
                              {.fd = keeper->front->signals, .events = POLLIN}};
    poll(inputs, COUNT_OF(inputs), clock_poll_ms(deadline));
    read_front(keeper);
    return read_own_signals(keeper, AT_KEEPER);
}

/* Returns when the next is due. */
static double forward_signals(struct keeper *keeper)
{
    double now = clock_awake(), next = HUGE_VAL;
    for (int number = 1; number < NSIG; number++) {
        double due = keeper->signals[number].due;
        if (!keeper->signals[number].where)
            continue;
        if (due > now) {
            next = due < next ? due : next;
            continue;
        }
        keeper->signals[number].where = 0;
        for (long id = 0; id < keeper->run->world.local_count; id++)
            if (keeper->ranks[id].pid)
                kill(keeper->ranks[id].pid, number);
    }
    return next;
}

/* A new string. */
static char *describe_failure(const struct keeper *keeper, long local_id, int status)
{
    const struct world *world = &keeper->run->world;
    char *how = failure_describe(status);
    char *text = must_format("rank %ld on %s %s%s", world->first_rank + local_id, world->node_name,
                             world->size > 1 ? "failed first: it " : "", how);
    free(how);
    return text;
}

/* After a failure here or elsewhere, the ranks that still run may be saving their work. */
static void give_grace(struct keeper *keeper)
{
    const struct options *options = &keeper->run->arguments.options;
    long grace = options_watch(options, true) ? options_longest_grace(options) : 0;
    plan_end(keeper, fmax((double)grace, SETTLE_SECONDS));
    if (grace > options->grace)
        keeper->grace_time = clock_awake();
    if (grace > SETTLE_SECONDS)
        keeper->notice_time = clock_awake() + SETTLE_SECONDS;
}

/* In a job, the others have as long as srun would give them. */
static long least_grace(const struct keeper *keeper)
{
    bool is_short = keeper->grace_time && keeper->run->slurm.place == SLURM_OUTSIDE;
    return is_short ? PAUSE_SECONDS : keeper->run->arguments.options.grace;
}

static void end_grace_when_idle(struct keeper *keeper)
{
    if (!keeper->grace_time)
        return;
    size_t count = (size_t)keeper->run->world.local_count;
    pid_t *pids = must_calloc(count, sizeof(*pids));
    for (size_t id = 0; id < count; id++)
        pids[id] = keeper->ranks[id].pid;
    double now = clock_awake(), worked = grace_last_work(&keeper->grace, pids, count, now);
    free(pids);
    if (keeper->running > 0 &&
        now < fmax(worked + PAUSE_SECONDS, keeper->grace_time + (double)least_grace(keeper)))
        return;
    keeper->grace_time = 0;
    grace_end(&keeper->grace);
    if (keeper->running > 0)
        plan_end(keeper, 0);
}

static void tell_of_grace(struct keeper *keeper)
{
    if (clock_awake() < keeper->notice_time)
        return;
    keeper->notice_time = HUGE_VAL;
    if (keeper->running > 0)
        print_line("  the others have %ld s to finish%s; to change that, run with --grace=SECONDS",
                   least_grace(keeper),
                   keeper->grace_time ? ", and longer while they write or compute" : "");
}

/* Whether ddp-run got that signal too. Slurm signals children before their parents. */
static bool was_interrupted(struct keeper *keeper, int number)
{
    if (!front_is_interrupt(number))
        return false;
    double deadline = clock_awake() + RELAY_SECONDS;
    while (!keeper->signals[number].ever && !keeper->abandoned && clock_awake() < deadline)
        await_news(keeper, deadline);
    return keeper->signals[number].ever;
}

static void tell_steps_agent(const struct keeper *keeper, long local_id, int status)
{
    const struct run *run = keeper->run;
    if (run->slurm.place == SLURM_CHECKED)
        mailbox_send(run->slurm.job, run->slurm.step,
                     &(struct agent_note){NOTE_FAILURE, (int)(run->world.first_rank + local_id),
                                          .status = status},
                     sizeof(struct agent_note));
}

static void rank_failed(struct keeper *keeper, long local_id, int status)
{
    bool first = keeper->status == 0;
    if (first)
        keeper->status = failure_exit_status(status);
    if (!keeper->ranks[local_id].started && WIFEXITED(status)) {
        /* The machine's first rank says why, and is done with that when it ends. */
        plan_end(keeper, local_id == 0 ? 0 : VERDICT_SECONDS);
        return;
    }
    if (!first)
        return;
    int number = keeper->status - 128;
    bool interrupted = was_interrupted(keeper, number);
    char *text = describe_failure(keeper, local_id, status);
    meeting_tell_failure(keeper->meeting, keeper->status, text);
    /* A reader that has had enough, such as head, is no news either. */
    if (!interrupted && number != SIGPIPE) {
        print_line("error: %s", text);
        tell_steps_agent(keeper, local_id, status);
        give_grace(keeper);
    } else {
        plan_end(keeper, SETTLE_SECONDS);
    }
    free(text);
    /* Ranks that are still acting on the user's signal are not disturbed by a second. */
    if (interrupted)
        keeper->term_time = HUGE_VAL;
}

/* It is a child by now, and must not be taken for something that the ranks have left behind. */
static void await_agent(const struct keeper *keeper)
{
    int inbox = keeper->sockets.inbox;
    close(inbox_claim(inbox)); /* in case no rank came as far as starting it */
    shutdown(inbox, SHUT_WR);
    struct pollfd gone = {.fd = inbox, .events = POLLRDHUP};
    double deadline = clock_awake() + AGENT_SECONDS;
    while (poll(&gone, 1, clock_poll_ms(deadline)) <= 0 && clock_awake() < deadline)
        continue;
}

static void child_ended(struct keeper *keeper, pid_t pid, int status)
{
    for (long id = 0; id < keeper->run->world.local_count; id++) {
        if (keeper->ranks[id].pid != pid)
            continue;
        keeper->ranks[id].pid = 0;
        inbox_tell_end(keeper->sockets.inbox, (int)id, status);
        if (status != 0)
            rank_failed(keeper, id, status);
        if (--keeper->running == 0) {
            await_agent(keeper);
            plan_end(keeper, SETTLE_SECONDS);
            keeper->term_time = fmin(keeper->term_time, clock_awake() + SETTLE_SECONDS);
        }
    }
}

/* False once no child is left. */
static bool reap(struct keeper *keeper, pid_t first)
{
    int status;
    pid_t pid;
    if (first > 0 && waitpid(first, &status, WNOHANG) == first)
        child_ended(keeper, first, status);
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        child_ended(keeper, pid, status);
    return pid == 0;
}

static void hear_other_machines(struct keeper *keeper)
{
    int status;
    char *text = meeting_hear_failure(keeper->meeting, &status);
    if (text && keeper->status == 0 && keeper->running > 0) {
        keeper->status = status;
        print_line("error: %s", text);
        if (front_is_interrupt(status - 128) || status == 128 + SIGPIPE)
            plan_end(keeper, SETTLE_SECONDS);
        else
            give_grace(keeper);
    }
    free(text);
}

static void watch(struct keeper *keeper)
{
    /* A signal from before the last fork did not reach every rank, so it counts as the front's. */
    pid_t first = read_own_signals(keeper, AT_FRONT);
    for (;;) {
        hear_other_machines(keeper);
        tell_of_grace(keeper);
        end_grace_when_idle(keeper);
        if (keeper->abandoned || !reap(keeper, first) || clock_awake() >= keeper->kill_time)
            return;
        if (clock_awake() >= keeper->term_time && !keeper->terminated) {
            descendants_signal(SIGTERM);
            keeper->terminated = true;
        }
        double next = keeper->terminated ? HUGE_VAL : keeper->term_time;
        next = fmin(fmin(next, keeper->kill_time), forward_signals(keeper));
        first = await_news(keeper, next);
    }
}

int keeper_run(const struct run *run, const struct front *front, struct meeting *meeting)
{
    static struct keeper keeper;
    keeper = (struct keeper){.run = run, .front = front, .meeting = meeting};
    keeper.term_time = keeper.kill_time = keeper.notice_time = HUGE_VAL;
    char *text = NULL;
    bool started = start_ranks(&keeper);
    if (started) {
        watch(&keeper);
        if (keeper.abandoned && keeper.running > 0) {
            keeper.status = 128 + SIGKILL;
            text = must_format("ddp-run on %s was killed", run->world.node_name);
        }
    } else {
        keeper.status = STATUS_FAULT;
        text = must_format("%s cannot start %ld ranks: %s", run->world.node_name,
                           run->world.local_count, strerror(errno));
        print_line("error: %s", text);
    }
    if (text)
        meeting_tell_failure(meeting, keeper.status, text);
    free(text);
    descendants_kill();
    int error = started ? labels_finish(keeper.labels, front->channel) : 0;
    if (error)
        print_line("error: the ranks' output could not be written: %s", strerror(error));
    return keeper.status || !error ? keeper.status : EXIT_FAILURE;
}

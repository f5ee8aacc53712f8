/* delegate.c - have the task start a process for the agent.
 *
 * An order is a file of records, each with a letter in front and a NUL behind. It travels as the
 * last of the descriptors, so that writing it never waits for the task. */
#include "common/base/clock.h"
#include "common/launch/delegate.h"
#include "common/launch/request.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void put(struct text *out, char letter, char *const *values, size_t count)
{
    for (size_t i = 0; i < count && values[i]; i++) {
        text_append(out, &letter, 1);
        text_append(out, values[i], strlen(values[i]) + 1);
    }
}

bool delegate_make_control(const struct delegate_order *order, int ends[2])
{
    struct text bytes = {0};
    put(&bytes, 'a', order->argv.items, order->argv.count);
    put(&bytes, 'e', order->env.items, order->env.count);
    put(&bytes, 'l', &order->loader, 1);
    put(&bytes, 'p', &order->loader_preload, 1);
    struct descriptors sent = order->fds;
    int file = sent.fds[sent.count++] =
        descriptors_make_file("ddp-order", bytes.data, bytes.length);
    free(bytes.data);
    if (file < 0)
        return false;
    bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    /* If this fails, the task finds no order, and says so. */
    if (made && !descriptors_send(ends[0], "", 1, &sent))
        shutdown(ends[0], SHUT_WR);
    close(file);
    return made;
}

bool delegate_await(int control, double seconds, struct delegate_ending *ending)
{
    double deadline = clock_awake() + seconds;
    struct pollfd ended = {.fd = control, .events = POLLIN};
    while (poll(&ended, 1, clock_poll_ms(deadline)) <= 0)
        if (clock_awake() >= deadline)
            return false;
    if (read(control, ending, sizeof(*ending)) != sizeof(*ending))
        *ending = (struct delegate_ending){.status = SIGKILL}; /* with the child that kept it */
    return true;
}

bool delegate_decode(struct delegate_order *order, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length && bytes[length - 1] == '\0'; at += strlen(bytes + at) + 1) {
        const char *value = bytes + at + 1;
        if (bytes[at] == 'a' || bytes[at] == 'e')
            strlist_add(bytes[at] == 'a' ? &order->argv : &order->env, value);
        else if (bytes[at] == 'l' && !order->loader)
            order->loader = must_strdup(value);
        else if (bytes[at] == 'p' && !order->loader_preload)
            order->loader_preload = must_strdup(value);
    }
    return order->argv.count > 0;
}

void delegate_clear(struct delegate_order *order)
{
    strlist_clear(&order->argv);
    strlist_clear(&order->env);
    free(order->loader);
    free(order->loader_preload);
    order->loader = order->loader_preload = NULL;
}

/* Runs the process until it ends, or until the agent has no more use for it. */
static struct delegate_ending run(const struct process_spec *spec, int control, int children)
{
    struct delegate_ending ending = {0};
    pid_t pid = process_start(spec);
    if (pid < 0)
        return (struct delegate_ending){.error = errno};
    struct pollfd events[] = {{children, POLLIN, 0}, {control, POLLIN, 0}};
    while (waitpid(pid, &ending.status, WNOHANG) == 0) {
        struct signalfd_siginfo unused;
        if (poll(events, COUNT_OF(events), -1) > 0 && events[1].revents) {
            kill(pid, SIGKILL);
            events[1].fd = -1;
        }
        while (read(children, &unused, sizeof(unused)) > 0)
            continue;
    }
    return ending;
}

static bool passes_trial(struct process_spec spec, int control, int children)
{
    char *argv[] = {spec.argv[0], DELEGATE_TRIAL, NULL};
    spec.argv = argv;
    spec.fds[STDERR_FILENO] = PROCESS_DEV_NULL;
    struct delegate_ending ending = run(&spec, control, children);
    return WIFEXITED(ending.status) && WEXITSTATUS(ending.status) == DELEGATE_TRIAL_STATUS;
}

static struct delegate_ending carry_out(int control, struct process_spec spec)
{
    struct delegate_order order = {0};
    struct text bytes = {0};
    struct strlist loaded = {0};
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    signal(SIGCHLD, SIG_DFL);
    int children = signalfd(-1, &child_ended, SFD_NONBLOCK | SFD_CLOEXEC);
    if (children < 0 || descriptors_receive(control, &(char){0}, 1, &order.fds) != 1 ||
        order.fds.count == 0 ||
        !text_read_fd(order.fds.fds[--order.fds.count], REQUEST_MAX_BYTES, &bytes) ||
        !delegate_decode(&order, bytes.data, bytes.length))
        return (struct delegate_ending){.error = EMFILE}; /* which is what cuts an order short */

    spec.argv = order.argv.items;
    spec.env = order.env.items;
    spec.fd_count = order.fds.count;
    memcpy(spec.fds, order.fds.fds, sizeof(spec.fds));
    if (order.loader && !passes_trial(spec, control, children)) {
        strlist_add(&loaded, order.loader);
        strlist_add_all(&loaded, &order.argv);
        env_set(&order.env, "LD_PRELOAD", order.loader_preload);
        spec.argv = loaded.items;
        spec.env = order.env.items;
    }
    return run(&spec, control, children);
}

pid_t delegate_serve(int control, const struct process_limit *limits, size_t limit_count)
{
    pid_t task = getpid(), pid = fork();
    if (pid > 0)
        return pid;
    struct delegate_ending ending = {.error = errno};
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != task)
            _exit(EXIT_FAILURE);
        ending =
            carry_out(control, (struct process_spec){.limits = limits, .limit_count = limit_count});
    }
    send(control, &ending, sizeof(ending), MSG_NOSIGNAL);
    if (pid == 0)
        _exit(EXIT_SUCCESS);
    return -1;
}

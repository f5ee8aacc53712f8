/* signals.c - the signals that Slurm sends the step, and those that the agent sends its tasks. */
#include "agent/watch/signals.h"
#include "common/base/debug.h"
#include "common/base/process.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define WARNING_SECONDS 120

static pid_t tasks_parent;
static volatile sig_atomic_t ended, warned;

static void note_signal(int number, siginfo_t *info, void *unused)
{
    (void)unused;
    /* The kernel wakes an agent that was stopped once its tasks are gone. What it knows is stale.
     */
    if (number == SIGCONT && info->si_code == SI_KERNEL)
        _exit(EXIT_SUCCESS);
    if (number == SIGCONT || info->si_pid != tasks_parent)
        return;
    if (number == SIGUSR1 || number == SIGUSR2)
        warned = 1;
    else
        ended = 1;
}

void signals_listen(const struct node *node)
{
    static const int noted[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCONT};
    struct sigaction action = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    tasks_parent = proc_read(node->tasks[0].pid).parent;
    process_ignore_signals();
    for (size_t i = 0; i < COUNT_OF(noted); i++)
        sigaction(noted[i], &action, NULL);
}

bool signals_ask_to_end(double now)
{
    static double warning_ends;
    if (warned) {
        warned = 0;
        warning_ends = now + WARNING_SECONDS;
    }
    return ended || now < warning_ends;
}

void signals_end_tasks(struct termination *termination, const struct endings *endings, int number)
{
    if (termination->sent == number || termination->sent == SIGKILL)
        return;
    debug_log("sending signal %d to the node's tasks", number);
    termination->sent = number;
    struct proc_list *all = &termination->processes;
    for (size_t id = 0; id < endings->node->task_count; id++) {
        struct proc_list tree = {0};
        if (!endings->ends[id].time)
            proc_list_tree(&tree, endings->node->tasks[id].pid);
        for (size_t i = 0; i < tree.count; i++)
            proc_list_add(all, tree.items[i]);
        proc_list_clear(&tree);
    }
    proc_list_refresh(all);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].state != PROC_GONE)
            kill(all->items[i].pid, number);
}

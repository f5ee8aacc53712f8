/* stalls.c - tasks with a process that is stopped, or stuck in the kernel. */
#include "agent/watch/stalls.h"

#include <stdio.h>
#include <unistd.h>

static bool has_not_moved(const struct proc *before, const struct proc *now)
{
    if (now->state != PROC_STOPPED)
        return proc_is_stuck(before, now);
    return before->state == PROC_STOPPED && before->start == now->start &&
           before->cpu_seconds == now->cpu_seconds;
}

void stalls_follow(struct task_view *view, double now)
{
    const struct proc *same = proc_list_find(&view->processes, view->suspect.pid);
    if (same && has_not_moved(&view->suspect, same))
        return;
    const struct proc *worst = proc_list_worst(&view->processes);
    view->suspect = worst ? *worst : (struct proc){0};
    view->since = now;
}

static bool is_moving(const struct task_view *view, bool is_rank, double now)
{
    const struct proc *suspect = &view->suspect;
    if (suspect->state == PROC_ALIVE || (suspect->state == PROC_IN_KERNEL && view->since == now))
        return true;
    /* The other ranks of a launcher are the suspect's siblings. */
    for (size_t i = 0; !is_rank && i < view->processes.count; i++) {
        const struct proc *other = &view->processes.items[i];
        if (other->parent == suspect->parent && other->state == PROC_ALIVE)
            return true;
    }
    return false;
}

/* -1 if it has none. */
static long rank_of_stopped(pid_t pid)
{
    struct strlist env = {0};
    proc_read_words(pid, "environ", &env);
    long rank = env_number(env.items, "RANK", REQUEST_MAX_RANKS, -1);
    strlist_clear(&env);
    return rank;
}

static void raise_stall(const struct task_view *view, long others, const struct node *node,
                        struct findings *out)
{
    const struct proc *suspect = &view->suspect;
    bool stopped = suspect->state == PROC_STOPPED;
    long rank = stopped && !node->plan.step.ranks ? rank_of_stopped(suspect->pid) : -1;
    char more[64] = "";
    if (others)
        snprintf(more, sizeof(more), "; so ha%s %ld more there", others > 1 ? "ve" : "s", others);
    struct finding *finding = findings_raise(
        out, stopped ? FINDING_STOPPED_RANK : FINDING_STUCK_RANK,
        "%s %ld on %s has been %s for %d s (process %d, %s), while others have not%s",
        rank >= 0 ? "rank" : node->noun, rank >= 0 ? rank : view->rank, node->name,
        stopped ? "stopped" : "stuck in the kernel",
        stopped ? WATCH_STOPPED_SECONDS : WATCH_STUCK_SECONDS, suspect->pid, suspect->name, more);
    finding_complete_cure(finding, "%d", suspect->pid);
    strlist_add(&finding->nodes, node->name);
}

static void describe_state(const struct task_view *views, const struct node *node,
                           enum proc_state state, double since, struct findings *out)
{
    const struct task_view *first = NULL;
    long count = 0;
    for (const struct task_view *view = views; view < views + node->task_count; view++)
        if (view->suspect.state == state && view->since <= since && count++ == 0)
            first = view;
    if (first)
        raise_stall(first, count - 1, node, out);
}

bool stalls_describe(const struct task_view *views, const struct node *node, double now,
                     struct findings *out)
{
    describe_state(views, node, PROC_STOPPED, now - WATCH_STOPPED_SECONDS, out);
    describe_state(views, node, PROC_IN_KERNEL, now - WATCH_STUCK_SECONDS, out);
    bool moving = false;
    for (size_t id = 0; id < node->task_count; id++)
        moving |= is_moving(&views[id], node->plan.step.ranks, now);
    return moving;
}

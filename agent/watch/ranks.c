/* ranks.c - what each of the node's ranks is doing, and since when. */
#include "agent/watch/ranks.h"

#include "common/net/sockets.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SHORTEST_SECONDS 0.4 /* over which use can be measured */

/* A rank that only waits still has threads that wake now and then. */
#define COMPUTING_CORES 0.1
#define COMPUTING_SHARE 0.3 /* of the time in which a main thread runs, or waits for a CPU */
#define COMPUTING_GPU_PERCENT 10
#define READING_BYTES_PER_SECOND 256e3
#define WRITING_BYTES_PER_SECOND 16e3 /* less may be a log of complaints */

enum { MOST_RANKS = 4096 };

/* Of all a rank's processes, between two looks. */
struct use {
    double cpu_seconds, runnable_seconds, read, written;
    bool stored, woke, gpu_spins;
    const struct member *worst; /* in a state that has lasted */
};

static bool belongs(const struct member *member, const struct rank *rank)
{
    return member->task == rank->task && member->worker == rank->worker;
}

static void rank_clear(struct rank *rank)
{
    tap_close(&rank->tap);
    wire_clear(&seen_stack_type, &rank->stack);
}

/* A launcher that starts its workers again leaves nothing of the old ones behind. */
static void admit(struct ranks *ranks, struct member *member, long task_rank, double now)
{
    struct rank *rank = ranks->items;
    while (rank < ranks->items + ranks->count && !belongs(member, rank))
        rank++;
    if (rank == ranks->items + MOST_RANKS)
        return;
    if (rank == ranks->items + ranks->count) {
        ranks->items = must_grow(ranks->items, ranks->count, sizeof(*ranks->items));
        rank = memset(&ranks->items[ranks->count++], 0, sizeof(*rank));
    }
    if (rank->seen.state == PROC_GONE) {
        rank_clear(rank);
        *rank = (struct rank){member->task,  member->worker, .enqueued = now,
                              .worked = now, .ran = now,     .left = now};
        rank->seen = (struct seen_rank){member->worker >= 0 ? member->worker : task_rank,
                                        PROC_ALIVE, .activity = ACTIVITY_COMPUTING, .gpu = -1};
        rank->earlier = rank->seen;
    }
    if (member->tap.page) {
        tap_close(&rank->tap);
        rank->tap = member->tap;
        rank->enqueued = now;
        member->tap.page = NULL;
    }
}

static int importance(const struct member *member, const struct rank *rank)
{
    bool has_tap = rank->tap.page && member->tap_file == rank->tap.file;
    return has_tap ? 2 : member->identity.python;
}

/* NULL if the rank has ended. A shell comes before the program that it waits for. */
static const struct member *find_main(const struct members *members, const struct rank *rank)
{
    const struct member *best = NULL;
    for (const struct member *member = members->items; member < members->items + members->count;
         member++) {
        if (!belongs(member, rank))
            continue;
        int gain = best ? importance(member, rank) - importance(best, rank) : 1;
        if (gain > 0 || (gain == 0 && !importance(member, rank) &&
                         member->proc.cpu_seconds >= best->proc.cpu_seconds))
            best = member;
    }
    return best;
}

static void add_work(struct member *member, bool is_main, struct use *use)
{
    struct proc_work before = member->work, *now = &member->work;
    *now = proc_read_work(member->proc.pid);
    use->runnable_seconds =
        fmax(use->runnable_seconds, now->runnable_seconds - before.runnable_seconds);
    use->read += now->read - before.read;
    use->written += now->written - before.written;
    use->stored |= now->stored > before.stored;
    use->woke |= is_main && (now->runs != before.runs || now->runs == 0);
}

static void add_state(const struct member *member, struct use *use)
{
    const struct proc *now = &member->proc;
    bool lasts = now->state == PROC_IN_KERNEL ? proc_is_stuck(&member->before, now)
                                              : now->state == member->before.state;
    if (lasts && now->state > (use->worst ? use->worst->proc.state : PROC_ALIVE))
        use->worst = member;
}

static void add_gpus(const struct member *member, const struct gpu_sample *sample,
                     struct rank *rank, struct use *use)
{
    for (const struct sampled_gpu *gpu = sample->gpus; gpu < sample->gpus + sample->count; gpu++) {
        for (size_t i = 0; i < gpu->pid_count; i++) {
            if (gpu->pids[i] == member->proc.pid && gpu->use > rank->seen.gpu) {
                rank->seen.gpu = gpu->use;
                use->gpu_spins = gpu->spins;
            }
        }
    }
}

/* The counters only grow, so a process that has used no CPU time can be read at a later look. */
static struct use measure(struct members *members, struct rank *rank, bool enqueues,
                          const struct gpu_sample *sample)
{
    struct use use = {0};
    bool is_first = true;
    rank->seen.gpu = -1;
    for (struct member *member = members->items; member < members->items + members->count;
         member++) {
        if (!belongs(member, rank))
            continue;
        double cpu_seconds = member->proc.cpu_seconds - member->before.cpu_seconds;
        bool is_main = member->proc.pid == rank->main;
        use.cpu_seconds += cpu_seconds;
        if (!enqueues && (is_first || is_main || cpu_seconds > 0))
            add_work(member, is_main, &use);
        add_state(member, &use);
        add_gpus(member, sample, rank, &use);
        member->before = member->proc;
        is_first = false;
    }
    return use;
}

/* `flushes`: it has been in the kernel for a while, as at the end of a large file. */
static enum activity classify(const struct use *use, int gpu, bool flushes, double seconds)
{
    if (flushes || use->stored || use->written >= WRITING_BYTES_PER_SECOND * seconds)
        return ACTIVITY_WRITING;
    if (use->gpu_spins)
        return ACTIVITY_SPINNING;
    if (use->cpu_seconds >= COMPUTING_CORES * seconds ||
        use->runnable_seconds >= COMPUTING_SHARE * seconds || gpu >= COMPUTING_GPU_PERCENT ||
        use->written > 0 || use->read >= READING_BYTES_PER_SECOND * seconds)
        return ACTIVITY_COMPUTING;
    return use->woke ? ACTIVITY_POLLING : ACTIVITY_ASLEEP;
}

static bool has_enqueued(const struct rank *rank)
{
    return rank->tap.page && rank->tap.page->events != rank->events;
}

static void note_ages(struct rank *rank, double now)
{
    struct seen_rank *seen = &rank->seen;
    bool works = seen->activity >= ACTIVITY_COMPUTING;
    /* The time in which its job was suspended does not count. */
    if (rank->earlier.state == PROC_STOPPED && seen->state != PROC_STOPPED)
        rank->enqueued = rank->worked = rank->ran = now;
    if (works)
        rank->worked = now;
    if (works || seen->activity == ACTIVITY_POLLING)
        rank->ran = now;
    if (rank->enqueued == now || works != (rank->earlier.activity >= ACTIVITY_COMPUTING))
        wire_clear(&seen_stack_type, &rank->stack);
    seen->idle = now - rank->worked;
    seen->blocked = now - rank->ran;
    seen->still = now - rank->enqueued;
}

/* None of this changes while it stays blocked. */
static void note_place(struct seen_rank *seen, const struct seen_rank *earlier, pid_t main)
{
    if (seen->blocked > 0 && earlier->blocked > 0 && seen->pid == earlier->pid)
        return;
    seen->connected = seen->blocked > 0 && sockets_has_any(main);
    *seen->wchan = '\0';
    if (seen->activity == ACTIVITY_ASLEEP || seen->state > PROC_ALIVE)
        proc_read_wchan(seen->pid, seen->wchan, sizeof(seen->wchan));
}

static void look_at_rank(struct ranks *ranks, struct rank *rank, const struct member *main,
                         const struct gpu_sample *sample, double now)
{
    struct seen_rank *seen = &rank->seen;
    double seconds = fmax(now - ranks->looked, SHORTEST_SECONDS);
    bool enqueues = has_enqueued(rank);
    if (enqueues) {
        rank->events = rank->tap.page->events;
        rank->enqueued = now;
        ranks->pulse = PULSE_COLLECTIVES;
    }
    rank->earlier = *seen;
    struct use use = measure(&ranks->members, rank, enqueues && ranks->looked, sample);
    const struct proc *shown = use.worst ? &use.worst->proc : &main->proc;
    seen->state = use.worst ? shown->state : PROC_ALIVE;
    seen->pid = shown->pid;
    memcpy(seen->name, shown->name, sizeof(seen->name));
    seen->cpu = ranks->looked ? use.cpu_seconds / seconds : 0;
    if (seen->state != PROC_IN_KERNEL)
        rank->left = now;
    bool flushes = seen->state == PROC_IN_KERNEL && now - rank->left < WATCH_STUCK_SECONDS;
    seen->activity = enqueues ? ACTIVITY_COMPUTING : classify(&use, seen->gpu, flushes, seconds);
    note_ages(rank, now);
    note_place(seen, &rank->earlier, rank->main);
}

/* A rank that gives up waiting works for a moment before it ends. */
static void note_end(struct rank *rank)
{
    if (rank->seen.state != PROC_GONE && rank->earlier.idle > rank->seen.idle &&
        rank->seen.still > 0)
        rank->seen = rank->earlier;
    rank->seen.state = PROC_GONE;
}

bool ranks_shows(const struct ranks *ranks, const struct rank *rank)
{
    bool works = rank->seen.state != PROC_GONE && rank->seen.activity >= ACTIVITY_COMPUTING;
    for (const struct rank *other = ranks->items;
         rank->worker < 0 && other < ranks->items + ranks->count; other++)
        if (other->task == rank->task && other->worker >= 0 && !rank->tap.page &&
            (other->seen.state != PROC_GONE || !works))
            return false;
    return true;
}

void ranks_look(struct ranks *ranks, const struct task_view *views, size_t task_count,
                const struct gpu_sample *sample, double now)
{
    struct members *members = &ranks->members;
    bool measures = !ranks->looked || now - ranks->looked >= SHORTEST_SECONDS;
    members_update(members, views, task_count);
    for (size_t i = 0; i < members->count; i++)
        admit(ranks, &members->items[i], views[members->items[i].task].rank, now);
    if (measures)
        ranks->pulse = PULSE_WORKS;
    for (struct rank *rank = ranks->items; rank < ranks->items + ranks->count; rank++) {
        const struct member *main = find_main(members, rank);
        if (!main) {
            note_end(rank);
            continue;
        }
        rank->main = main->proc.pid;
        rank->python = main->identity.python;
        if (measures)
            look_at_rank(ranks, rank, main, sample, now);
    }
    for (struct rank *rank = ranks->items; rank < ranks->items + ranks->count; rank++) {
        bool stalls = rank->tap.page || rank->seen.activity < ACTIVITY_COMPUTING;
        if (ranks->pulse == PULSE_WORKS && rank->seen.state != PROC_GONE && stalls &&
            ranks_shows(ranks, rank))
            ranks->pulse = PULSE_STALLS;
    }
    if (measures)
        ranks->looked = now;
}

bool ranks_have_enqueued(const struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i].seen.state != PROC_GONE && has_enqueued(&ranks->items[i]))
            return true;
    return false;
}

void ranks_describe(const struct ranks *ranks, struct node_sight *sight)
{
    sight->ranks = must_calloc(ranks->count + 1, sizeof(*sight->ranks));
    for (const struct rank *rank = ranks->items; rank < ranks->items + ranks->count; rank++) {
        if (!ranks_shows(ranks, rank))
            continue;
        struct seen_rank *seen = &sight->ranks[sight->rank_count++];
        *seen = rank->seen;
        wire_copy(&seen_stack_type, &rank->stack, &seen->stack);
        if (rank->tap.page)
            tap_describe(&rank->tap, sight);
    }
}

void ranks_describe_arrivals(const struct ranks *ranks, struct node_sight *sight)
{
    struct tap *taps = must_calloc(ranks->count + 1, sizeof(*taps));
    long *numbers = must_calloc(ranks->count + 1, sizeof(*numbers));
    size_t count = 0;
    for (const struct rank *rank = ranks->items; rank < ranks->items + ranks->count; rank++) {
        if (rank->tap.page && rank->seen.state != PROC_GONE) {
            taps[count] = rank->tap;
            numbers[count++] = rank->seen.rank;
        }
    }
    sight->arrivals = taps_describe_arrivals(taps, numbers, count);
    free(taps);
    free(numbers);
}

void ranks_clear(struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        rank_clear(&ranks->items[i]);
    members_clear(&ranks->members);
    free(ranks->items);
    *ranks = (struct ranks){0};
}

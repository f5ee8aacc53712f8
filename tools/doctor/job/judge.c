/* judge.c - decide from what was seen of a step which nodes, links or ranks hold it up.
 *
 * When one rank stops, all the others soon wait, each in its own way. So first-hand facts come
 * first: dead nodes, cut links, lost GPUs, stopped ranks. Only if there are none are the ranks
 * compared, by the best evidence at hand: NCCL's counts, then stacks, then use. */
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "tools/doctor/job/judge.h"

#include <stdlib.h>

enum { MOST_LAGS = 5, MOST_NOTES = 20 };

static const char *verb(const struct rank_group *group, const char *one, const char *several)
{
    return group->count == 1 ? one : several;
}

/* The message is the group's name, and then the rest. Empties the group. */
PRINTF_LIKE(4, 5)
static void name_ranks(struct judgement *out, enum finding_id id, struct rank_group *group,
                       const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *name = group_name(group), *rest = must_vformat(format, args);
    va_end(args);
    struct finding *finding = findings_raise(&out->findings, id, "%s %s", name, rest);
    for (size_t i = 0; i < group->count; i++)
        if (!strlist_has(&finding->nodes, group->items[i].node->name))
            strlist_add(&finding->nodes, group->items[i].node->name);
    free(name);
    free(rest);
    free(group->items);
    *group = (struct rank_group){0};
}

static void name_nodes(struct judgement *out, const struct strlist *nodes, const char *why)
{
    if (nodes->count == 0)
        return;
    char *names = hostlist_compress(nodes);
    struct finding *finding =
        findings_raise(&out->findings, FINDING_NODE_NOT_ANSWERING, "%s %s not answer: %s", names,
                       nodes->count == 1 ? "does" : "do", why);
    for (size_t i = 0; i < nodes->count; i++)
        finding_blame(finding, nodes->items[i]);
    finding_complete_cure(finding, "%s", names);
    free(names);
}

static void judge_nodes(const struct target *target, struct visit *visit, struct judgement *out)
{
    char *why = must_format("a task of ours did not start there within %.0f s%s", visit->waited,
                            visit->node_count ? ", as it did on the other nodes" : "");
    name_nodes(out, &target->down, "Slurm has found that too");
    name_nodes(out, &visit->silent, why);
    free(why);
    findings_move(&out->findings, &visit->links);
    for (size_t i = 0; i < visit->node_count; i++)
        findings_move(&out->findings, &visit->nodes[i].findings);
}

static void judge_state(struct judgement *out, enum proc_state state, enum finding_id id,
                        const char *words)
{
    struct rank_group group = {0};
    for (size_t i = 0; i < out->all.count; i++)
        if (out->all.items[i].seen->state == state)
            group_add(&group, out->all.items[i]);
    if (group.count == 0)
        return;
    const struct seen_rank *first = group.items[0].seen;
    bool where = state == PROC_IN_KERNEL && *first->wchan;
    name_ranks(out, id, &group, "%s %s (%sprocess %d, %s%s%s)", verb(&group, "is", "are"), words,
               verb(&group, "", "first: "), first->pid, first->name, where ? ", in " : "",
               where ? first->wchan : "");
}

/* `member` is "PID ADDRESS". */
static void add_member(const struct rank_group *all, const char *member, struct rank_group *group)
{
    char *address;
    long pid = strtol(member, &address, 10);
    for (size_t i = 0; *address && i < all->count; i++)
        for (size_t j = 0; j < all->items[i].seen->pid_count; j++)
            if (all->items[i].seen->pids[j] == pid &&
                (strlist_has(&all->items[i].node->addresses, address + 1) ||
                 all->items[0].node == all->items[all->count - 1].node))
                group_add(group, all->items[i]);
}

static void judge_lag(struct judgement *out, const struct seen_lag *lag)
{
    struct rank_group group = {0};
    for (size_t i = 0; i < lag->members.count; i++)
        add_member(&out->all, lag->members.items[i], &group);
    char *counts = must_format("%s count %ld, where others have %ld, in communicator %s",
                               lag->collective, lag->launched, lag->most, lag->communicator);
    if (group.count > 0)
        name_ranks(out, FINDING_RANK_BEHIND, &group, "%s behind, says NCCL: %s",
                   verb(&group, "is", "are"), counts);
    else
        strlist_addf(&out->notes, "NCCL says that %ld rank%s behind, but not which: %s", lag->count,
                     lag->count == 1 ? " is" : "s are", counts);
    free(counts);
}

static void judge_lags(const struct visit *visit, struct judgement *out)
{
    for (size_t i = 0; i < visit->node_count; i++) {
        const struct seen_lags *lags = &visit->nodes[i].lags;
        for (size_t j = 0; j < lags->count && j < MOST_LAGS; j++)
            judge_lag(out, &lags->items[j]);
        if (lags->count > 0)
            return;
    }
}

/* To be seen at one place says little, as a busy loop spends most of its time at one. A rank that
 * waits for NCCL spins, and so does its GPU. */
static bool waits(const struct seen_rank *rank, bool stacks)
{
    bool spins = rank_gpu_use(rank) == USE_BUSY;
    bool polls = stacks && rank->stack.in_collective && spins;
    return *rank_place(rank, stacks) &&
           (polls || (!rank->woke && (rank_cpu_use(rank) == USE_IDLE || spins)));
}

static bool all_wait(const struct rank_group *group, bool stacks)
{
    for (size_t i = 0; i < group->count; i++)
        if (!waits(group->items[i].seen, stacks))
            return false;
    return group->count > 0;
}

enum sign { SIGN_COLLECTIVE, SIGN_NO_TIMER, SIGN_MAJORITY, SIGN_COUNT };

/* If more than half the ranks stand at one place, this is one of them (Boyer and Moore's vote). */
static const struct seen_rank *most_usual(const struct judgement *out)
{
    const struct seen_rank *candidate = out->all.items[0].seen;
    for (size_t i = 0, votes = 0; i < out->all.count; i++) {
        if (votes == 0)
            candidate = out->all.items[i].seen;
        votes =
            rank_same_place(candidate, out->all.items[i].seen, out->stacks) ? votes + 1 : votes - 1;
    }
    return candidate;
}

/* Parts the ranks into those that may be waiting for others, by that sign, and the rest. */
static void part_by(const struct judgement *out, enum sign sign, struct rank_group *waiting,
                    struct rank_group *rest)
{
    const struct seen_rank *usual = most_usual(out);
    for (size_t i = 0; i < out->all.count; i++) {
        const struct seen_rank *rank = out->all.items[i].seen;
        bool shows;
        if (sign == SIGN_COLLECTIVE)
            shows = out->stacks && rank->stack.steady && rank->stack.in_collective;
        else if (sign == SIGN_NO_TIMER)
            shows = !strstr(rank->wchan, "nanosleep");
        else
            shows = rank_same_place(rank, usual, out->stacks);
        group_add(shows ? waiting : rest, out->all.items[i]);
    }
}

static char *describe_place(const struct rank_group *group, bool stacks)
{
    const struct seen_rank *first = group->items[0].seen;
    for (size_t i = 1; i < group->count; i++)
        if (!rank_same_place(first, group->items[i].seen, stacks))
            return must_strdup("at several places");
    const char *place = rank_place(first, stacks);
    const char *caller = strstr(place, " < "), *end = caller ? strstr(caller + 1, " < ") : NULL;
    int length = (int)(end ? (size_t)(end - place) : strlen(place)); /* two frames say enough */
    return *place ? must_format("in %s%.*s", stacks ? "" : "the kernel's ", length, place)
                  : must_strdup("at work");
}

static bool judge_places(struct judgement *out, enum sign sign)
{
    struct rank_group waiting = {0}, rest = {0};
    part_by(out, sign, &waiting, &rest);
    bool enough = sign == SIGN_COLLECTIVE || waiting.count + (sign == SIGN_NO_TIMER) > rest.count;
    bool found = rest.count > 0 && enough && all_wait(&waiting, out->stacks);
    if (found) {
        char *there = describe_place(&rest, out->stacks),
             *here = describe_place(&waiting, out->stacks);
        name_ranks(out, FINDING_RANK_ELSEWHERE, &rest, "%s %s, while the other %zu %s %s",
                   verb(&rest, "is", "are"), there, waiting.count, verb(&waiting, "waits", "wait"),
                   here);
        free(there);
        free(here);
    }
    free(waiting.items);
    free(rest.items);
    return found;
}

/* Names the fewer of the idle and the busy, if most ranks are of the other sort. Of two halves it
 * names the idle, since waiting ranks often spin. */
static bool judge_use(struct judgement *out, bool gpu)
{
    struct rank_group by_use[USE_BUSY + 1] = {0};
    for (size_t i = 0; i < out->all.count; i++)
        group_add(&by_use[(gpu ? rank_gpu_use : rank_cpu_use)(out->all.items[i].seen)],
                  out->all.items[i]);
    bool idle = by_use[USE_IDLE].count <= by_use[USE_BUSY].count;
    struct rank_group *few = &by_use[idle ? USE_IDLE : USE_BUSY];
    const struct rank_group *most = &by_use[idle ? USE_BUSY : USE_IDLE];
    bool found = few->count > 0 && 2 * most->count >= out->all.count;
    if (found) {
        char *theirs = group_use(few, gpu), *usual = group_use(most, gpu);
        name_ranks(out, FINDING_RANK_DIFFERS, few, "%s %s of a %s, while %zu other%s %s %s",
                   verb(few, "uses", "use"), theirs, gpu ? "GPU" : "CPU", most->count,
                   text_plural((long)most->count), verb(most, "uses", "use"), usual);
        free(theirs);
        free(usual);
    }
    for (size_t i = 0; i < COUNT_OF(by_use); i++)
        free(by_use[i].items);
    return found;
}

/* A new string: the tasks that no node has; NULL if there are none, or that cannot be told. */
static char *find_ended_tasks(const struct target *target, const struct visit *visit, size_t *count)
{
    size_t size = target->tasks > 0 && target->tasks < 1 << 24 ? (size_t)target->tasks : 0;
    long *tasks = must_calloc(size + 1, sizeof(*tasks));
    bool known = visit->node_count == target->nodes.count;
    for (const struct seen_node *node = visit->nodes; node < visit->nodes + visit->node_count;
         node++) {
        known &= !*node->error;
        for (size_t i = 0; i < node->task_count; i++) {
            known &= (size_t)node->tasks[i] < size; /* not in a heterogeneous step */
            tasks[known ? (size_t)node->tasks[i] : size] = 1;
        }
    }
    *count = 0;
    for (size_t i = 0; known && i < size; i++)
        if (!tasks[i])
            tasks[(*count)++] = (long)i;
    char *text = *count ? numbers_compress(tasks, *count) : NULL;
    free(tasks);
    return text;
}

/* Independent tasks end when they like, and one that sleeps on a timer waits for no other. */
static void judge_ended(const struct target *target, const struct visit *visit,
                        struct judgement *out)
{
    size_t count;
    char *tasks = find_ended_tasks(target, visit, &count);
    if (!tasks)
        return;
    char *text = must_format("task%s %s of %ld %s ended", text_plural((long)count), tasks,
                             target->tasks, count == 1 ? "has" : "have");
    if (all_wait(&out->all, out->stacks) && !strstr(out->all.items[0].seen->wchan, "nanosleep"))
        findings_raise(&out->findings, FINDING_TASK_ENDED, "%s, while all the others wait", text);
    else
        strlist_add(&out->notes, text);
    free(text);
    free(tasks);
}

static void judge_standstill(struct judgement *out)
{
    for (size_t i = 0; i < out->all.count; i++)
        if (!out->all.items[i].seen->stack.in_collective || out->all.items[i].seen->woke)
            return;
    if (!all_wait(&out->all, true))
        return;
    char *place = describe_place(&out->all, true);
    findings_raise(&out->findings, FINDING_ALL_RANKS_WAIT,
                   "all %zu ranks wait for a collective, %s", out->all.count, place);
    free(place);
}

static void compare_ranks(const struct visit *visit, struct judgement *out)
{
    judge_lags(visit, out);
    bool found = out->findings.count > 0;
    for (enum sign sign = 0; sign < SIGN_COUNT && !found; sign++)
        found = judge_places(out, sign);
    if (!found && !judge_use(out, true) && !judge_use(out, false))
        judge_standstill(out);
}

static bool says(const struct seen_node *node, const char *note)
{
    return strcmp(node->error, note) == 0 || strlist_has(&node->notes, note);
}

/* Each once, with the nodes that gave it. */
static void gather_note(const struct visit *visit, const char *note, struct strlist *done,
                        struct judgement *out)
{
    if (!*note || strlist_has(done, note) || done->count >= MOST_NOTES)
        return;
    struct strlist nodes = {0};
    strlist_add(done, note);
    for (size_t i = 0; i < visit->node_count; i++)
        if (says(&visit->nodes[i], note))
            strlist_add(&nodes, visit->nodes[i].name);
    char *names = hostlist_compress(&nodes);
    strlist_addf(&out->notes, "%s: %s", names, note);
    free(names);
    strlist_clear(&nodes);
}

static void gather(const struct visit *visit, struct judgement *out)
{
    struct strlist done = {0};
    out->stacks = true;
    for (const struct seen_node *node = visit->nodes; node < visit->nodes + visit->node_count;
         node++) {
        gather_note(visit, node->error, &done, out);
        for (size_t i = 0; i < node->notes.count; i++)
            gather_note(visit, node->notes.items[i], &done, out);
        for (const struct seen_rank *rank = node->ranks; rank < node->ranks + node->rank_count;
             rank++) {
            if (rank->state == PROC_GONE)
                continue;
            group_add(&out->all, (struct placed_rank){rank, node});
            out->stacks &= rank->stack.known || rank->state != PROC_ALIVE;
        }
    }
    strlist_clear(&done);
}

void judge_step(const struct target *target, struct visit *visit, struct judgement *out)
{
    gather(visit, out);
    judge_nodes(target, visit, out);
    judge_state(out, PROC_STOPPED, FINDING_RANK_STOPPED, "stopped by a signal");
    judge_state(out, PROC_TRACED, FINDING_RANK_TRACED, "held by a debugger");
    judge_state(out, PROC_IN_KERNEL, FINDING_RANK_IN_KERNEL, "stuck in the kernel");
    judge_ended(target, visit, out);
    if (out->findings.count == 0 && out->all.count > 1)
        compare_ranks(visit, out);
}

void judgement_clear(struct judgement *judgement)
{
    findings_clear(&judgement->findings);
    strlist_clear(&judgement->notes);
    free(judgement->all.items);
}

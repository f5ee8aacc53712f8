/* judge.c - decide from what was seen of a step which nodes, links or ranks hold it up.
 *
 * When one rank stops, all the others soon wait, each in its own way. So first-hand facts come
 * first: dead nodes, cut links, lost GPUs, stopped ranks. Only if there are none are the ranks
 * compared, by the supervisor's own detectors, and last by their use of CPUs and GPUs. */
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/launch/request.h"
#include "tools/doctor/job/judge.h"

#include <limits.h>
#include <stdlib.h>

enum { MOST_LAGS = 5, MOST_NOTES = 20 };

/* In percent. A rank that only waits still has threads that wake now and then. */
enum { CPU_IDLE_BELOW = 3, CPU_BUSY_FROM = 25, GPU_IDLE_BELOW = 1, GPU_BUSY_FROM = 50 };

static long percent(const struct seen_rank *rank, bool gpu)
{
    if (gpu)
        return rank->gpu;
    if (rank->cpu > 0 && rank->cpu < 1e6)
        return (long)(100 * rank->cpu);
    return 0;
}

static enum use classify(long use, long idle_below, long busy_from)
{
    if (use < 0)
        return USE_UNKNOWN;
    if (use < idle_below)
        return USE_IDLE;
    if (use < busy_from)
        return USE_SOME;
    return USE_BUSY;
}

enum use rank_use(const struct seen_rank *rank, bool gpu)
{
    if (gpu)
        return classify(percent(rank, true), GPU_IDLE_BELOW, GPU_BUSY_FROM);
    return classify(percent(rank, false), CPU_IDLE_BELOW, CPU_BUSY_FROM);
}

char *group_use(const struct rank_group *group, bool gpu)
{
    long least = LONG_MAX, most = -1;
    for (size_t i = 0; i < group->count; i++) {
        long use = percent(group->items[i].seen, gpu);
        least = use >= 0 && use < least ? use : least;
        most = use > most ? use : most;
    }
    if (most < 0)
        return must_strdup("-");
    if (least == most)
        return must_format("%ld%%", most);
    return must_format("%ld-%ld%%", least, most);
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
        if (!strlist_has(&finding->nodes, group->items[i].node))
            strlist_add(&finding->nodes, group->items[i].node);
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
    for (size_t i = 0; i < out->scene.live.count; i++)
        if (out->scene.live.items[i].seen->state == state)
            group_add(&group, out->scene.live.items[i]);
    if (group.count == 0)
        return;
    const struct seen_rank *first = group.items[0].seen;
    bool where = state == PROC_IN_KERNEL && *first->wchan;
    name_ranks(out, id, &group, "%s %s (%sprocess %d, %s%s%s)", group_verb(&group, "is", "are"),
               words, group_verb(&group, "", "first: "), first->pid, first->name,
               where ? ", in " : "", where ? first->wchan : "");
}

/* `member` is "PID ADDRESS". */
static void add_member(const struct visit *visit, const char *member, struct rank_group *group)
{
    char *address;
    long pid = strtol(member, &address, 10);
    for (const struct seen_node *node = visit->nodes;
         *address && node < visit->nodes + visit->node_count; node++) {
        bool is_there = visit->node_count == 1 || strlist_has(&node->sight.addresses, address + 1);
        for (size_t i = 0; is_there && i < node->sight.rank_count; i++)
            if (node->sight.ranks[i].pid == pid)
                group_add(group, (struct placed_rank){&node->sight.ranks[i], node->name});
    }
}

static void judge_lag(const struct visit *visit, struct judgement *out, const struct seen_lag *lag)
{
    struct rank_group group = {0};
    for (size_t i = 0; i < lag->members.count; i++)
        add_member(visit, lag->members.items[i], &group);
    char *counts = must_format("%s count %ld, where others have %ld, in communicator %s",
                               lag->collective, lag->launched, lag->most, lag->communicator);
    if (group.count > 0)
        name_ranks(out, FINDING_RANK_BEHIND, &group, "%s behind, says NCCL: %s",
                   group_verb(&group, "is", "are"), counts);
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
            judge_lag(visit, out, &lags->items[j]);
        if (lags->count > 0)
            return;
    }
}

/* Names the fewer of the idle and the busy, if most ranks are of the other sort. Of two halves it
 * names the idle, since waiting ranks often spin. */
static bool judge_use(struct judgement *out, bool gpu)
{
    struct rank_group by_use[USE_BUSY + 1] = {0};
    for (size_t i = 0; i < out->scene.live.count; i++)
        group_add(&by_use[rank_use(out->scene.live.items[i].seen, gpu)], out->scene.live.items[i]);
    bool idle = by_use[USE_IDLE].count <= by_use[USE_BUSY].count;
    struct rank_group *few = &by_use[idle ? USE_IDLE : USE_BUSY];
    const struct rank_group *most = &by_use[idle ? USE_BUSY : USE_IDLE];
    bool found = few->count > 0 && 2 * most->count >= out->scene.live.count;
    if (found) {
        char *theirs = group_use(few, gpu), *usual = group_use(most, gpu);
        name_ranks(out, FINDING_RANK_DIFFERS, few, "%s %s of a %s, while %zu other%s %s %s",
                   group_verb(few, "uses", "use"), theirs, gpu ? "GPU" : "CPU", most->count,
                   text_plural((long)most->count), group_verb(most, "uses", "use"), usual);
        free(theirs);
        free(usual);
    }
    for (size_t i = 0; i < COUNT_OF(by_use); i++)
        free(by_use[i].items);
    return found;
}

/* Adds the tasks that no node has, if that can be told. */
static void find_ended_tasks(const struct target *target, const struct visit *visit,
                             struct judgement *out)
{
    size_t size =
        target->tasks > 0 && target->tasks < REQUEST_MAX_RANKS ? (size_t)target->tasks : 0;
    bool *runs = must_calloc(size + 1, sizeof(*runs));
    bool known = !out->scene.partial;
    for (const struct seen_node *node = visit->nodes; node < visit->nodes + visit->node_count;
         node++) {
        for (size_t i = 0; i < node->task_count; i++) {
            known &= (size_t)node->tasks[i] < size; /* not in a heterogeneous step */
            runs[known ? (size_t)node->tasks[i] : size] = true;
        }
    }
    struct node_sight *ended = &out->ended;
    for (size_t i = 0; known && i < size; i++) {
        if (runs[i])
            continue;
        ended->ranks = must_grow(ended->ranks, ended->rank_count, sizeof(*ended->ranks));
        ended->ranks[ended->rank_count++] = (struct seen_rank){(long)i, .state = PROC_GONE};
    }
    scene_add(&out->scene, "", ended);
    free(runs);
}

static void raise_suspicion(const struct suspicion *suspicion, struct judgement *out)
{
    const char *label = "";
    if (suspicion->id == FINDING_COLLECTIVE_MISMATCH)
        label = "collective mismatch: ";
    else if (suspicion->id == FINDING_STANDSTILL)
        label = "no progress was seen: ";
    strlist_add_all(
        &findings_raise(&out->findings, suspicion->id, "%s%s", label, suspicion->message)->nodes,
        &suspicion->nodes);
}

/* Ranks that enqueue collectives are at different counts all the time. */
static void compare_ranks(const struct visit *visit, struct judgement *out)
{
    judge_lags(visit, out);
    struct suspicion suspicion = scene_judge(&out->scene);
    bool is_proof = suspicion.message && suspicion.id == FINDING_COLLECTIVE_MISMATCH;
    bool lasts = suspicion.message && suspicion.seconds > suspicion.unsure;
    bool moves = scene_still(&out->scene) == 0;
    if (is_proof || (lasts && !out->findings.count))
        raise_suspicion(&suspicion, out);
    else if (!out->findings.count && !moves && out->scene.live.count > 1 && !judge_use(out, true))
        judge_use(out, false);
    suspicion_clear(&suspicion);
}

static bool says(const struct seen_node *node, const char *note)
{
    return strcmp(node->error, note) == 0 || strlist_has(&node->sight.notes, note);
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

static void gather(const struct target *target, const struct visit *visit, struct judgement *out)
{
    struct strlist done = {0};
    out->scene.partial = visit->node_count < target->nodes.count;
    for (const struct seen_node *node = visit->nodes; node < visit->nodes + visit->node_count;
         node++) {
        gather_note(visit, node->error, &done, out);
        for (size_t i = 0; i < node->sight.notes.count; i++)
            gather_note(visit, node->sight.notes.items[i], &done, out);
        out->scene.partial |= *node->error != '\0';
        scene_add(&out->scene, node->name, &node->sight);
    }
    find_ended_tasks(target, visit, out);
    strlist_clear(&done);
}

void judge_step(const struct target *target, struct visit *visit, struct judgement *out)
{
    gather(target, visit, out);
    judge_nodes(target, visit, out);
    judge_state(out, PROC_STOPPED, FINDING_RANK_STOPPED, "stopped by a signal");
    judge_state(out, PROC_TRACED, FINDING_RANK_TRACED, "held by a debugger");
    judge_state(out, PROC_IN_KERNEL, FINDING_RANK_IN_KERNEL, "stuck in the kernel");
    if (out->findings.count == 0)
        compare_ranks(visit, out);
    if (out->ended.rank_count > 0)
        strlist_addf(&out->notes, "%zu of the step's %ld tasks ha%s ended", out->ended.rank_count,
                     target->tasks, out->ended.rank_count == 1 ? "s" : "ve");
}

void judgement_clear(struct judgement *judgement)
{
    findings_clear(&judgement->findings);
    strlist_clear(&judgement->notes);
    scene_clear(&judgement->scene);
    free(judgement->ended.ranks);
}

/* group.c - sets of ranks, how their use is classed, and what to call them. */
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "tools/doctor/job/group.h"

#include <limits.h>
#include <stdlib.h>

/* In percent. A rank that only waits still has threads that wake now and then. */
enum { CPU_IDLE_BELOW = 3, CPU_BUSY_FROM = 25, GPU_IDLE_BELOW = 1, GPU_BUSY_FROM = 50 };

void group_add(struct rank_group *group, struct placed_rank rank)
{
    group->items = must_grow(group->items, group->count, sizeof(*group->items));
    group->items[group->count++] = rank;
}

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

enum use rank_cpu_use(const struct seen_rank *rank)
{
    return classify(percent(rank, false), CPU_IDLE_BELOW, CPU_BUSY_FROM);
}

enum use rank_gpu_use(const struct seen_rank *rank)
{
    return classify(percent(rank, true), GPU_IDLE_BELOW, GPU_BUSY_FROM);
}

const char *rank_place(const struct seen_rank *rank, bool stacks)
{
    if (!stacks)
        return rank->wchan;
    if (rank->stack.steady)
        return rank->stack.where;
    return "";
}

bool rank_same_place(const struct seen_rank *one, const struct seen_rank *other, bool stacks)
{
    return strcmp(rank_place(one, stacks), rank_place(other, stacks)) == 0 &&
           (!stacks || !one->stack.steady || one->stack.hash == other->stack.hash);
}

static int ascending(const void *left, const void *right)
{
    long a = *(const long *)left, b = *(const long *)right;
    return (a > b) - (a < b);
}

char *numbers_compress(long *numbers, size_t count)
{
    struct text text = {0};
    qsort(numbers, count, sizeof(*numbers), ascending);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] - 1 <= numbers[last])
            last++;
        text_printf(&text, "%s%ld", first ? "," : "", numbers[first]);
        if (numbers[last] > numbers[first])
            text_printf(&text, "-%ld", numbers[last]);
    }
    return text_take(&text);
}

char *group_ranks(const struct rank_group *group)
{
    long *numbers = must_calloc(group->count + 1, sizeof(*numbers));
    for (size_t i = 0; i < group->count; i++)
        numbers[i] = group->items[i].seen->rank;
    char *text = numbers_compress(numbers, group->count);
    free(numbers);
    return text;
}

char *group_nodes(const struct rank_group *group)
{
    struct strlist names = {0};
    for (size_t i = 0; i < group->count; i++)
        strlist_add(&names, group->items[i].node->name);
    char *text = hostlist_compress(&names);
    strlist_clear(&names);
    return text;
}

char *group_name(const struct rank_group *group)
{
    char *ranks = group_ranks(group), *nodes = group_nodes(group);
    char *text = must_format("rank%s %s on %s", text_plural((long)group->count), ranks, nodes);
    free(ranks);
    free(nodes);
    return text;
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

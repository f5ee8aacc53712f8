/* group.c - sets of ranks, and what to say of them. */
#include "supervisor/detectors/group.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

void group_add(struct rank_group *group, struct placed_rank rank)
{
    group->items = must_grow(group->items, group->count, sizeof(*group->items));
    group->items[group->count++] = rank;
}

const char *rank_stack_text(const struct seen_rank *rank)
{
    return rank->stack.where ? rank->stack.where : "";
}

const char *rank_place(const struct seen_rank *rank, bool stacks)
{
    if (!stacks)
        return rank->wchan;
    return rank->stack.steady ? rank_stack_text(rank) : "";
}

bool rank_same_place(const struct seen_rank *one, const struct seen_rank *other, bool stacks)
{
    return strcmp(rank_place(one, stacks), rank_place(other, stacks)) == 0 &&
           (!stacks || !one->stack.steady || one->stack.hash == other->stack.hash);
}

const char *group_verb(const struct rank_group *group, const char *one, const char *several)
{
    return group->count == 1 ? one : several;
}

static int ascending(const void *left, const void *right)
{
    long a = *(const long *)left, b = *(const long *)right;
    return (a > b) - (a < b);
}

char *group_ranks(const struct rank_group *group)
{
    struct text text = {0};
    long *numbers = must_calloc(group->count + 1, sizeof(*numbers));
    for (size_t i = 0; i < group->count; i++)
        numbers[i] = group->items[i].seen->rank;
    qsort(numbers, group->count, sizeof(*numbers), ascending);
    for (size_t first = 0, last = 0; first < group->count; first = ++last) {
        while (last + 1 < group->count && numbers[last + 1] - 1 <= numbers[last])
            last++;
        text_printf(&text, "%s%ld", first ? "," : "", numbers[first]);
        if (numbers[last] > numbers[first])
            text_printf(&text, "-%ld", numbers[last]);
    }
    free(numbers);
    return text_take(&text);
}

char *group_nodes(const struct rank_group *group)
{
    struct strlist names = {0};
    for (size_t i = 0; i < group->count; i++)
        if (*group->items[i].node && (i == 0 || group->items[i].node != group->items[i - 1].node))
            strlist_add(&names, group->items[i].node);
    char *text = hostlist_compress(&names);
    strlist_clear(&names);
    return text;
}

char *group_name(const struct rank_group *group)
{
    char *ranks = group_ranks(group), *nodes = group_nodes(group);
    char *text = must_format("rank%s %.200s%s%.200s", text_plural((long)group->count), ranks,
                             *nodes ? " on " : "", nodes);
    free(ranks);
    free(nodes);
    return text;
}

/* Of a single rank, a stack is worth telling even if it changes. */
char *group_place(const struct rank_group *group, bool stacks)
{
    const struct seen_rank *first = group->items[0].seen;
    stacks = (stacks || group->count == 1) && *rank_stack_text(first);
    for (size_t i = 1; i < group->count; i++)
        if (!rank_same_place(first, group->items[i].seen, stacks))
            return must_strdup(" at several places");
    const char *place = stacks ? rank_stack_text(first) : first->wchan;
    const char *caller = strstr(place, " < "), *end = caller ? strstr(caller + 1, " < ") : NULL;
    int length = (int)(end ? (size_t)(end - place) : strlen(place)); /* two frames say enough */
    if (!*place)
        return must_strdup("");
    return must_format(" in %s%.*s", stacks ? "" : "the kernel's ", length, place);
}

char *group_describe(const struct rank_group *group, bool stacks)
{
    const struct seen_rank *first = group->items[0].seen;
    const char *doing = "idle";
    if (first->state == PROC_GONE)
        return must_format("%s ended", group_verb(group, "has", "have"));
    if (first->state == PROC_STOPPED || first->state == PROC_TRACED)
        doing = "stopped";
    else if (first->activity == ACTIVITY_WRITING)
        doing = "writing";
    else if (first->activity >= ACTIVITY_SPINNING)
        doing = "busy";
    char *place = group_place(group, stacks);
    char *text = must_format("%s %s%s", group_verb(group, "is", "are"), doing, place);
    free(place);
    return text;
}

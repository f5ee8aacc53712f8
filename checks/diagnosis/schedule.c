/* schedule.c - which pairs of nodes to test, in rounds where no node appears twice.
 *
 * The rounds are those of a round-robin tournament. An odd number of nodes sit on a circle, and
 * turn t pairs those whose numbers add up to t. That leaves one over, who meets the node off the
 * circle if there is one. Large steps play only some turns: 0 and 1, which together form a path
 * through every node, and a few more spread around the circle. */
#include "checks/diagnosis/schedule.h"

#include <stdlib.h>

enum {
    FEWEST_ROUNDS = 3,
    GROWTH_PER_ROUND = 8,
    /* Bounds rank 0's memory, which holds a result for each. */
    MOST_LINKS = SCHEDULE_EVERY_PAIR_NODES * SCHEDULE_EVERY_PAIR_NODES,
};

void node_pairs_add(struct node_pairs *list, int one, int other)
{
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] =
        one < other ? (struct node_pair){one, other} : (struct node_pair){other, one};
}

static int compare_pairs(const void *left, const void *right)
{
    const struct node_pair *one = left, *other = right;
    return one->a != other->a ? one->a - other->a : one->b - other->b;
}

void node_pairs_tidy(struct node_pairs *list)
{
    if (!list->count)
        return;
    qsort(list->items, list->count, sizeof(*list->items), compare_pairs);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (compare_pairs(&list->items[i], &list->items[kept - 1]) != 0)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

static size_t circle_size(size_t node_count)
{
    return node_count % 2 ? node_count : node_count - 1;
}

size_t schedule_rounds(size_t node_count, bool every_pair)
{
    if (node_count < 2)
        return 0;
    if (node_count <= (every_pair ? SCHEDULE_EVERY_PAIR_NODES : SCHEDULE_DENSE_NODES))
        return circle_size(node_count);

    size_t rounds = FEWEST_ROUNDS;
    for (size_t n = node_count / SCHEDULE_DENSE_NODES; n >= GROWTH_PER_ROUND; n /= GROWTH_PER_ROUND)
        rounds++;
    return every_pair && MOST_LINKS / node_count > rounds ? MOST_LINKS / node_count : rounds;
}

void schedule_round(size_t node_count, bool every_pair, size_t round, struct node_pairs *out)
{
    size_t rounds = schedule_rounds(node_count, every_pair);
    if (round >= rounds)
        return;
    size_t circle = circle_size(node_count);
    size_t turn = round < 2 ? round : 1 + (round - 1) * (circle - 1) / (rounds - 1);

    for (size_t node = 0; node < circle; node++) {
        size_t peer = (turn + circle - node) % circle;
        if (peer == node)
            peer = circle;
        if (node < peer && peer < node_count)
            node_pairs_add(out, (int)node, (int)peer);
    }
}

void schedule_take_round(struct node_pairs *waiting, size_t node_count, size_t width,
                         struct node_pairs *round)
{
    bool *busy = must_calloc(node_count, sizeof(*busy));
    size_t left = 0, taken = 0;
    for (size_t i = 0; i < waiting->count; i++) {
        struct node_pair pair = waiting->items[i];
        if (taken == width || busy[pair.a] || busy[pair.b]) {
            waiting->items[left++] = pair;
            continue;
        }
        busy[pair.a] = busy[pair.b] = true;
        node_pairs_add(round, pair.a, pair.b);
        taken++;
    }
    waiting->count = left;
    free(busy);
}

/* pool.c - which of a job's nodes work, stand by or are bad. */
#include "common/base/hostlist.h"
#include "supervisor/relaunch/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool pool_init(struct pool *pool, const char *job_nodes)
{
    struct strlist fields = {0};
    *pool = (struct pool){0};
    strlist_split(&fields, job_nodes, " ");
    bool valid = fields.count >= 3 && hostlist_expand(fields.items[1], &pool->working) &&
                 hostlist_expand(fields.items[2], &pool->spares);
    strlist_add_all(&pool->all, &pool->working);
    strlist_add_all(&pool->all, &pool->spares);
    strlist_clear(&fields);
    return valid;
}

void pool_clear(struct pool *pool)
{
    strlist_clear(&pool->all);
    strlist_clear(&pool->working);
    strlist_clear(&pool->spares);
    strlist_clear(&pool->bad);
    strlist_clear(&pool->dead);
    strlist_clear(&pool->entries);
    strlist_clear(&pool->out);
    strlist_clear(&pool->replacements);
}

static char *take(struct strlist *list, size_t at)
{
    char *item = list->items[at];
    memmove(list->items + at, list->items + at + 1, (list->count-- - at) * sizeof(item));
    return item;
}

bool pool_drop(struct pool *pool, const char *entry)
{
    char node[HOSTLIST_MAX_NAME + 1];
    snprintf(node, sizeof(node), "%.*s", (int)strcspn(entry, ":"), entry);
    long place = strlist_find(&pool->working, node), spare = strlist_find(&pool->spares, node);
    bool is_working = place >= 0;
    if (!is_working && spare < 0)
        return true; /* already dropped */
    if (is_working && pool->spares.count == 0)
        return false;

    strlist_add(&pool->entries, entry);
    strlist_add(&pool->out, node);
    if (!strstr(entry, POOL_SUSPECT))
        strlist_add(&pool->bad, node);
    if (strstr(entry, POOL_DEAD))
        strlist_add(&pool->dead, node);
    if (is_working) {
        strlist_add(&pool->replacements, pool->spares.items[0]);
        free(pool->working.items[place]);
        pool->working.items[place] = take(&pool->spares, 0);
    } else {
        strlist_add(&pool->replacements, "");
        free(take(&pool->spares, (size_t)spare));
    }
    return true;
}

void pool_drop_all(struct pool *pool, const struct strlist *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        pool_drop(pool, entries->items[i]);
}

const char *pool_replacement(const struct pool *pool, const char *node)
{
    for (size_t i = 0; i < pool->out.count; i++)
        if (*pool->replacements.items[i] && strcmp(pool->out.items[i], node) == 0)
            node = pool->replacements.items[i];
    return node;
}

void pool_choose(const struct strlist *nodes, const struct strlist *busy, size_t count, size_t seed,
                 struct strlist *chosen)
{
    size_t *loads = must_calloc(nodes->count, sizeof(*loads));
    for (size_t i = 0; i < busy->count; i++) {
        long at = strlist_find(nodes, busy->items[i]);
        if (at >= 0)
            loads[at]++;
    }
    size_t wanted = count < nodes->count ? count : nodes->count;
    for (size_t load = 0; wanted > 0; load++) {
        for (size_t i = 0; i < nodes->count && wanted > 0; i++) {
            size_t at = (i + (load ? seed : 0)) % nodes->count;
            if (loads[at] == load) {
                strlist_add(chosen, nodes->items[at]);
                wanted--;
            }
        }
    }
    free(loads);
}

static void filter(const struct strlist *nodes, const struct strlist *others, bool within,
                   struct strlist *out)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (strlist_has(others, nodes->items[i]) == within)
            strlist_add(out, nodes->items[i]);
}

void nodes_within(const struct strlist *nodes, const struct strlist *others, struct strlist *out)
{
    filter(nodes, others, true, out);
}

void nodes_without(const struct strlist *nodes, const struct strlist *others, struct strlist *out)
{
    filter(nodes, others, false, out);
}

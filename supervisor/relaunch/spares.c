/* spares.c - give spares the places of bad nodes, for the whole job. */
#include "supervisor/relaunch/spares.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/findings/print.h"
#include "common/slurm/requeue.h"
#include "supervisor/relaunch/nodes.h"
#include "supervisor/relaunch/store.h"

#include <stdint.h>
#include <stdlib.h>

#define CALL_SECONDS 1

/* Adds to `dead` those among the next `count` of the `spares` that are, until that many are alive.
 */
static void find_live_spares(const struct srun *srun, const struct job *job,
                             const struct strlist *spares, size_t count, struct strlist *dead,
                             struct strlist *live)
{
    nodes_without(spares, &job->nodes, dead);
    for (size_t before = SIZE_MAX; before != dead->count;) {
        before = dead->count;
        strlist_clear(live);
        nodes_without(spares, dead, live);
        if (live->count < count)
            return;
        struct roll roll = nodes_call(&(struct strlist){live->items, count}, srun->timeouts.link);
        strlist_add_all(dead, &roll.dead);
        roll_clear(&roll);
    }
}

static char *shortage(size_t live, const struct strlist *dead)
{
    char *list = hostlist_compress(dead);
    char *rest = *list ? must_format(", since %s is dead too", list) : must_strdup("");
    char *text = live ? must_format("the job has only %zu left%s", live, rest)
                      : must_format("the job has none left%s", rest);
    free(rest);
    free(list);
    return text;
}

/* Returns as spares_lack() does, and appends the dead spares that it has come across. */
static char *count_spares(const struct srun *srun, const struct job *job,
                          const struct strlist *nodes, struct strlist *dead)
{
    if (!job->pool.all.count)
        return must_strdup("the job has none; submit it with --ddp-spares");
    struct strlist needy = {0}, spares = {0}, live = {0};
    nodes_within(&job->pool.working, nodes, &needy);
    nodes_without(&job->pool.spares, nodes, &spares);
    find_live_spares(srun, job, &spares, needy.count, dead, &live);
    char *why_not = live.count < needy.count ? shortage(live.count, dead) : NULL;
    strlist_clear(&needy);
    strlist_clear(&spares);
    strlist_clear(&live);
    return why_not;
}

char *spares_lack(const struct srun *srun, const struct job *job, const struct strlist *nodes)
{
    struct strlist dead = {0};
    char *why_not = count_spares(srun, job, nodes, &dead);
    strlist_clear(&dead);
    return why_not;
}

static void drop_marked(struct pool *pool, const struct strlist *nodes, const struct strlist *dead,
                        const char *mark)
{
    for (size_t i = 0; i < nodes->count; i++) {
        char *entry = must_format("%s%s", nodes->items[i],
                                  strlist_has(dead, nodes->items[i]) ? POOL_DEAD : mark);
        pool_drop(pool, entry);
        free(entry);
    }
}

/* Spares go first, so that none of them takes a place. */
static char *drop_nodes(const struct srun *srun, struct job *job, const struct strlist *nodes,
                        const char *mark)
{
    struct strlist dead = {0}, spares = {0};
    char *why_not = count_spares(srun, job, nodes, &dead);
    if (!why_not) {
        nodes_within(nodes, &job->pool.spares, &spares);
        drop_marked(&job->pool, &dead, &dead, mark);
        /* A node that a check has blamed may have died in it. */
        struct roll roll = nodes_call(*mark ? &(struct strlist){0} : nodes, CALL_SECONDS);
        strlist_add_all(&roll.dead, &roll.mute);
        drop_marked(&job->pool, &spares, &roll.dead, mark);
        drop_marked(&job->pool, nodes, &roll.dead, mark);
        roll_clear(&roll);
    }
    strlist_clear(&dead);
    strlist_clear(&spares);
    return why_not;
}

static void announce(struct srun *srun, const struct job *job, const struct strlist *nodes,
                     const char *cause)
{
    const struct pool *pool = &job->pool;
    struct strlist replaced = {0}, replacements = {0}, spares = {0};
    for (size_t i = 0; i < nodes->count; i++) {
        const char *replacement = pool_replacement(pool, nodes->items[i]);
        bool was_spare = replacement == nodes->items[i];
        strlist_add(was_spare ? &spares : &replaced, nodes->items[i]);
        if (!was_spare)
            strlist_add(&replacements, replacement);
    }
    char *new = hostlist_compress(&replacements), *old = hostlist_compress(&replaced),
         *lost = hostlist_compress(&spares);
    long count = (long)replaced.count;
    if (spares.count)
        print_timed("warning: %s cannot serve as a spare; the job has %zu left", lost,
                    pool->spares.count);
    if (count)
        print_timed("the spare%s %s take%s the place of %s: %s", text_plural(count), new,
                    count == 1 ? "s" : "", old, cause);
    /* The check before the script is a step too, and so is a batch job's guard. */
    if (count && srun->history.first_step > 1 + job->batch)
        print_line("  the job's earlier steps did not run on %s, so what they left on a node's own "
                   "disk is not there",
                   new);
    srun->history.spares += count;
    free(new);
    free(old);
    free(lost);
    strlist_clear(&replaced);
    strlist_clear(&replacements);
    strlist_clear(&spares);
}

char *spares_take(struct srun *srun, struct job *job, const struct strlist *nodes, const char *mark,
                  const char *cause)
{
    /* Another srun may have taken spares since the job was loaded. */
    struct store store;
    struct strlist stored = {0};
    bool locked = store_lock(&store, srun, job->batch_host, &stored);
    strlist_add_all(&stored, &srun->dropped);
    strlist_clear(&srun->dropped);
    srun->dropped = stored;
    job_load(job, srun);
    char *why_not =
        job->runs ? drop_nodes(srun, job, nodes, mark) : must_strdup("the job is ending");
    store_unlock(&store, locked && !why_not ? &job->pool.entries : NULL);
    strlist_clear(&srun->dropped);
    strlist_add_all(&srun->dropped, &job->pool.entries);
    if (why_not)
        return why_not;
    if (!locked)
        print_line("warning: this host cannot note the bad node for the job, so its other steps "
                   "will not know of it");
    announce(srun, job, nodes, cause);
    return NULL;
}

void spares_tell_lack(const struct job *job, const struct strlist *nodes, const char *why)
{
    struct strlist all = {0};
    strlist_add_all(&all, &job->pool.bad);
    strlist_add_all(&all, nodes);
    char *list = hostlist_compress(nodes), *bad = hostlist_compress(&all);
    print_timed("error: no spare can take the place of %s: %s", list, why);
    print_line("  submit the job again with --exclude=%s", bad);
    free(list);
    free(bad);
    strlist_clear(&all);
}

bool spares_requeue_without(const struct srun *srun, const struct job *job,
                            const struct strlist *nodes, const char *cause)
{
    struct strlist all = {0};
    if (nodes->count)
        strlist_add_all(&all, &job->pool.bad);
    strlist_add_all(&all, nodes);
    bool done = requeue_job(srun->job, &all, cause);
    strlist_clear(&all);
    return done;
}

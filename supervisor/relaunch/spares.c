/* spares.c - give spares the places of bad nodes, for the whole job. */
#include "supervisor/relaunch/spares.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/findings/print.h"
#include "supervisor/relaunch/nodes.h"
#include "supervisor/relaunch/store.h"

#include <stdint.h>
#include <stdlib.h>

/* Adds to `dead` those among the next `count` spares that are, until that many are alive. */
static void find_live_spares(const struct srun *srun, const struct job *job, size_t count,
                             struct strlist *dead, struct strlist *live)
{
    nodes_without(&job->pool.spares, &job->nodes, dead);
    for (size_t before = SIZE_MAX; before != dead->count;) {
        before = dead->count;
        strlist_clear(live);
        nodes_without(&job->pool.spares, dead, live);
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

/* Returns why there are not enough live spares, as a new string; or NULL. */
static char *take_live_spares(const struct srun *srun, struct job *job,
                              const struct strlist *blamed)
{
    struct strlist needy = {0}, dead = {0}, live = {0};
    char *why_not = NULL;
    nodes_within(&job->pool.working, blamed, &needy);
    find_live_spares(srun, job, needy.count, &dead, &live);
    if (live.count < needy.count) {
        why_not = shortage(live.count, &dead);
    } else {
        pool_drop_all(&job->pool, &dead);
        pool_drop_all(&job->pool, &needy);
    }
    strlist_clear(&needy);
    strlist_clear(&dead);
    strlist_clear(&live);
    return why_not;
}

static void announce(const struct pool *pool, const struct strlist *blamed, const char *cause)
{
    struct strlist heirs = {0};
    for (size_t i = 0; i < blamed->count; i++)
        strlist_add(&heirs, pool_heir(pool, blamed->items[i]));
    char *spares = hostlist_compress(&heirs), *nodes = hostlist_compress(blamed);
    print_line("the spare%s %s take%s the place of %s: %s", text_plural((long)heirs.count), spares,
               heirs.count == 1 ? "s" : "", nodes, cause);
    free(spares);
    free(nodes);
    strlist_clear(&heirs);
}

char *spares_take(struct srun *srun, struct job *job, const struct strlist *blamed,
                  const char *cause)
{
    /* Another srun may have taken spares since the job was loaded. */
    struct store store;
    struct strlist stored = {0};
    bool locked = store_lock(&store, srun, job->batch_host, &stored);
    strlist_add_all(&stored, &srun->bad);
    strlist_clear(&srun->bad);
    srun->bad = stored;
    job_load(job, srun);

    char *why_not =
        job->runs ? take_live_spares(srun, job, blamed) : must_strdup("the job is ending");
    store_unlock(&store, locked && !why_not ? &job->pool.bad : NULL);
    strlist_clear(&srun->bad);
    strlist_add_all(&srun->bad, &job->pool.bad);
    if (why_not)
        return why_not;
    if (!locked)
        print_line("warning: this host cannot note the bad node for the job, so its other "
                   "steps will not know of it");
    announce(&job->pool, blamed, cause);
    return NULL;
}

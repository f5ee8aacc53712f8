/* spares.c - give spares the places of bad nodes, for the whole job.
 *
 * The job's Comment lists its bad nodes, and sruns on any host may add to it. Slurm cannot change
 * it atomically, so they take turns. The lock is on the spare that is next to be taken, and is held
 * by a step there. Whoever holds it and finds the list unchanged may write. That moves the lock on
 * to the next spare, for which nobody asks before having read the new list. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/findings/print.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/nodes.h"
#include "supervisor/relaunch/spares.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LOCK_SECONDS 60
#define UNLOCK_SECONDS 5

struct lock {
    pid_t srun;
    int fd; /* the holder's stdin and stdout */
};

/* Only what leads srun to the cluster: the rest are the job's requests, which the lock needs not.
 */
static struct strlist lock_environment(const struct srun *srun)
{
    static const char *const kept[] = {"SLURM_CONF", "SLURM_WORKING_CLUSTER=", "SLURM_JWT=", "LD_"};
    struct strlist env = {0};
    strlist_add(&env, "PATH=/usr/bin:/bin");
    for (size_t i = 0; i < srun->env.count; i++)
        for (size_t k = 0; k < COUNT_OF(kept); k++)
            if (text_after(srun->env.items[i], kept[k]))
                strlist_add(&env, srun->env.items[i]);
    return env;
}

/* Locking a folder leaves no file, and ends with the process. */
static bool lock_on(const struct srun *srun, const char *node, struct lock *lock)
{
    struct strlist words = {0}, env = lock_environment(srun);
    strlist_add(&words, srun->path);
    strlist_addf(&words, "--jobid=%s", srun->task.request.slurm.job);
    strlist_addf(&words, "--nodelist=%s", node);
    strlist_split(&words,
                  "--nodes=1 --ntasks=1 --overlap --gres=none --mpi=none --ddp=off --chdir=/ "
                  "--job-name=ddp-spare flock /dev/shm sh -c",
                  " ");
    strlist_add(&words, "echo; read _; true");
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    struct process_spec spec = {.argv = words.items,
                                .env = env.items,
                                .fds = {ends[1], ends[1], PROCESS_DEV_NULL},
                                .fd_count = 3};
    *lock = (struct lock){ends[0] < 0 ? -1 : process_start(&spec), ends[0]};
    close(ends[1]);
    strlist_clear(&words);
    strlist_clear(&env);
    char sign;
    return lock->srun > 0 &&
           child_await_input(lock->srun, lock->fd, clock_awake() + LOCK_SECONDS) &&
           read(lock->fd, &sign, 1) == 1;
}

static void unlock(const struct lock *lock)
{
    shutdown(lock->fd, SHUT_WR);
    if (lock->srun > 0)
        child_end(lock->srun, UNLOCK_SECONDS);
    close(lock->fd);
}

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
        struct roll roll = nodes_call(&srun->task, &(struct strlist){live->items, count},
                                      srun->task.timeouts.link);
        strlist_add_all(dead, &roll.dead);
        roll_clear(&roll);
    }
}

static void record(struct srun *srun, struct job *job, const struct strlist *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        pool_drop(&job->pool, nodes->items[i]);
    if (!job_save(job, srun))
        print_line("warning: this host cannot note the bad node for the job, so its other "
                   "steps will not know of it");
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

/* It does nothing, and has no objection, if another srun has changed the list meanwhile. */
static char *try_to_take(struct srun *srun, struct job *job, const struct strlist *needy)
{
    struct strlist dropped = {0}, live = {0};
    struct lock lock;
    char *why_not = NULL;
    size_t known = job->pool.bad.count;
    find_live_spares(srun, job, needy->count, &dropped, &live);
    if (live.count < needy->count) {
        why_not = shortage(live.count, &dropped);
    } else {
        bool locked = lock_on(srun, live.items[0], &lock);
        job_load(job, srun);
        strlist_add_all(&dropped, needy);
        if (!job->runs)
            why_not = must_strdup("the job is ending");
        else if (!locked && strlist_has(&job->nodes, live.items[0]))
            why_not = must_format("no step can be started on %s", live.items[0]);
        else if (locked && job->pool.bad.count == known)
            record(srun, job, &dropped);
        unlock(&lock);
    }
    strlist_clear(&dropped);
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
    /* Each round that does not end it has seen a spare go. */
    for (size_t rounds = job->pool.spares.count + 2; rounds > 0; rounds--) {
        struct strlist needy = {0};
        nodes_within(&job->pool.working, blamed, &needy);
        bool done = needy.count == 0;
        char *why_not = done ? NULL : try_to_take(srun, job, &needy);
        strlist_clear(&needy);
        if (done) {
            strlist_clear(&srun->bad);
            strlist_add_all(&srun->bad, &job->pool.bad);
            announce(&job->pool, blamed, cause);
        }
        if (done || why_not)
            return why_not;
    }
    return must_strdup("the job's comment keeps changing");
}

/* test_detectors.c - whom the detectors name from NCCL's counts, by a table and in random hangs. */
#include "gpu/tap/page.h"
#include "supervisor/detectors/scene.h"
#include "supervisor/detectors/slow.h"
#include "tests/unit/table.h"

#include <math.h>

enum { MOST_RANKS = 24, MOST_COMMS = 3, RANDOM_HANGS = 20000 };

#define SUM(bytes) ((long)((uint64_t)TAP_ALL_REDUCE << TAP_KIND_SHIFT | (bytes)))
#define GATHER(bytes) ((long)((uint64_t)TAP_ALL_GATHER << TAP_KIND_SHIFT | (bytes)))

struct world {
    struct seen_rank ranks[MOST_RANKS];
    struct seen_comm comms[MOST_RANKS][MOST_COMMS];
    long histories[MOST_RANKS][MOST_COMMS][SIGHT_HISTORY];
    struct seen_peer peers[MOST_RANKS];
    size_t count;
};

static void add_rank(struct world *world)
{
    size_t r = world->count++;
    world->ranks[r] = (struct seen_rank){(long)r,    PROC_ALIVE,  .gpu = -1,
                                         .idle = 50, .still = 50, .comms = world->comms[r]};
}

static struct seen_comm *join(struct world *world, size_t r, long hash)
{
    size_t place = world->ranks[r].comm_count++;
    world->comms[r][place] =
        (struct seen_comm){hash, (int)r, .size = 2, .history = world->histories[r][place]};
    return &world->comms[r][place];
}

static void enqueue(struct seen_comm *comm, long operation)
{
    if (comm->history_count == SIGHT_HISTORY)
        memmove(comm->history, comm->history + 1, --comm->history_count * sizeof(long));
    comm->history[comm->history_count++] = operation;
    comm->digest =
        (long)((uint64_t)comm->digest + tap_mix((uint64_t)operation, (uint64_t)comm->count++));
}

static struct suspicion judge(struct world *world)
{
    struct node_sight sight = {.ranks = world->ranks, .rank_count = world->count};
    struct scene scene = {0};
    scene_add(&scene, "n", &sight);
    struct suspicion found = scene_judge(&scene);
    scene_clear(&scene);
    return found;
}

/* A word is a rank. A digit joins that communicator, and the letters after it are calls there: a
 * and b are sums of two sizes, g a gather, and m forty of a. s and r send to the next rank and
 * receive from the one before. G marks a graph, C closes it, X ends the rank, and B makes it busy.
 */
static char *play(const char *script)
{
    static struct world world;
    struct strlist words = words_of(script);
    memset(&world, 0, sizeof(world));
    for (size_t r = 0; r < words.count; r++) {
        struct seen_comm *comm = world.comms[r];
        add_rank(&world);
        for (const char *at = words.items[r]; *at; at++) {
            if (*at >= '1' && *at <= '9')
                comm = join(&world, r, *at - '0');
            for (int i = 0; strchr("abgm", *at) && i < (*at == 'm' ? 40 : 1); i++)
                enqueue(comm, *at == 'g' ? GATHER(8) : SUM(*at == 'b' ? 16 : 8));
            if (*at == 's' || *at == 'r') {
                comm->peers = &world.peers[r];
                comm->peer_count = 1;
                comm->peers->rank = (int)r + (*at == 's' ? 1 : -1);
                ++*(*at == 's' ? &comm->peers->sent : &comm->peers->received);
            }
            comm->graphed |= *at == 'G';
            comm->closed |= *at == 'C';
            if (*at == 'X')
                world.ranks[r].state = PROC_GONE;
            if (*at == 'B')
                world.ranks[r].activity = ACTIVITY_COMPUTING, world.ranks[r].idle = 0;
        }
    }
    strlist_clear(&words);
    struct suspicion found = judge(&world);
    char *text = must_strdup(found.message && found.due <= 0 ? found.message : "");
    suspicion_clear(&found);
    return text;
}

static void counts_name_the_root_or_nobody(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"1aa 1aa 1aa", ""},
        {"1aa 1a 1aa", "rank 1 on n has not called collective 2 of communicator 1 (AllReduce of 8 "
                       "bytes), and 2 others wait for that; it is idle"},
        {"1aa 1aB 1aa", ""}, /* it may be saving */
        {"1aa 1aX", "rank 1 on n has not called collective 2 of communicator 1 (AllReduce of 8 "
                    "bytes), and 1 other waits for that; it has ended"},
        {"1aaC 1a", ""},
        {"1aaG 1a 1a", ""},
        {"1aG 1b", ""},
        {"1aa 1a2g 1a2", "rank 2 on n has not called collective 2 of communicator 1 (AllReduce of "
                         "8 bytes), and 2 others wait for that; it is idle"},
        {"1ss 1r", "rank 1 on n has not called receive 2 from rank 0 in communicator 1, and 1 "
                   "other waits for that; it is idle"},
        {"1s 1rr", "rank 0 on n has not called send 2 to rank 1 in communicator 1, and 1 other "
                   "waits for that; it is idle"},
        {"1a2 1a2 12a", "rank 2 on n has not called collective 1 of communicator 1 (AllReduce of 8 "
                        "bytes), and waits for the others in a later call; it is idle"},
        {"12a 1a2 1a", "ranks 0-1 on n wait for each other: rank 0 has not called collective 1 of "
                       "communicator 1 (AllReduce of 8 bytes), and rank 1 not collective 1 of "
                       "communicator 2 (AllReduce of 8 bytes)"},
        {"1aaa 1abB 1aa", "rank 1 on n called AllReduce of 16 bytes as collective 2 of "
                          "communicator 1, and 2 others called AllReduce of 8 bytes"},
        {"1a 1g", "rank 1 on n called AllGather of 8 bytes as collective 1 of communicator 1, and "
                  "rank 0 on n called AllReduce of 8 bytes"},
        {"1bm 1am 1am",
         "rank 0 on n called other collectives than 2 others, among the first 9 of communicator 1"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], play(rows[i][0]), rows[i][1]);
}

/* Each rank goes through its row's, its column's and the world's communicator in turn. It may be up
 * to `lead` calls ahead of the last one that has finished, as on a GPU. */
static void run_until_stuck(struct world *world, size_t width, size_t culprit, long stop, long lead)
{
    long done[MOST_RANKS] = {0}, finished[MOST_RANKS] = {0};
    for (bool moved = true; moved;) {
        moved = false;
        for (size_t r = 0; r < world->count; r++) {
            bool all_came = done[r] > finished[r];
            for (size_t other = 0; other < world->count; other++) {
                long turn = finished[r] % MOST_COMMS;
                bool shares =
                    turn == 2 || (turn ? other % width == r % width : other / width == r / width);
                all_came &=
                    !shares || (done[other] > finished[r] && finished[other] >= finished[r]);
            }
            finished[r] += all_came;
            bool goes_on = done[r] < finished[r] + lead && !(r == culprit && done[r] == stop);
            if (goes_on)
                enqueue(&world->comms[r][done[r]++ % MOST_COMMS], SUM(8));
            moved |= all_came || goes_on;
        }
    }
}

static void the_culprit_of_a_random_hang_is_named(void **state)
{
    (void)state;
    static struct world world;
    unsigned seed = 22;
    for (int round = 0; round < RANDOM_HANGS; round++) {
        size_t width = 2 + (size_t)rand_r(&seed) % 3, height = 2 + (size_t)rand_r(&seed) % 3;
        size_t culprit = (size_t)rand_r(&seed) % (width * height);
        world.count = 0;
        for (size_t r = 0; r < width * height; r++) {
            add_rank(&world);
            join(&world, r, 100 + (long)(r / width));
            join(&world, r, 200 + (long)(r % width));
            join(&world, r, 300);
        }
        long stop = rand_r(&seed) % 12;
        run_until_stuck(&world, width, culprit, stop, 1 + rand_r(&seed) % 8);
        struct suspicion found = judge(&world);
        assert_int_equal(found.ranks.count, 1);
        assert_int_equal(found.ranks.items[0].seen->rank, culprit);
        suspicion_clear(&found);
    }
}

/* Two nodes with a rank each, whose clocks are a minute apart, are asked every five seconds.
 * Returns when rank 1 is called slow, or 0; and -1 for rank 0. */
static double first_called_slow(double (*work)(int rank, long step, unsigned *seed), double seconds)
{
    static struct arrival windows[2][SIGHT_ARRIVALS];
    struct arrivals told[2] = {{1, .items = windows[0]}, {1, .items = windows[1]}};
    struct timed_node nodes[2] = {{"a", .arrivals = &told[0]}, {"b", .arrivals = &told[1]}};
    struct slow_watch watch = {0};
    unsigned seed = 107;
    double now = 1000, asked = now;
    for (long step = 0; now < 1000 + seconds; step++) {
        double took[2] = {work(0, step, &seed), work(1, step, &seed)};
        for (int r = 0; r < 2; r++) {
            if (told[r].count == SIGHT_ARRIVALS) {
                memmove(windows[r], windows[r] + 1, --told[r].count * sizeof(**windows));
                told[r].first++;
            }
            windows[r][told[r].count++] =
                (struct arrival){(long)((now + took[r] + 60 * r) * 1e6), .rank = r};
        }
        now += fmax(took[0], took[1]);
        if (now < asked + 5)
            continue;
        asked = now;
        for (int r = 0; r < 2; r++) {
            told[r].now = (long)((now + 60 * r) * 1e6);
            clock_offset_narrow(&nodes[r].offset, &told[r], now - 0.002 * r, now + 0.001);
        }
        if (slow_watch_add(&watch, nodes, 2))
            return watch.rank == 1 ? now - 1000 : -1;
    }
    return 0;
}

static double jitter(unsigned *seed, double spread)
{
    return 1 + spread * (2.0 * rand_r(seed) / RAND_MAX - 1);
}

#define WORK(name, seconds)                                 \
    static double name(int rank, long step, unsigned *seed) \
    {                                                       \
        (void)rank, (void)step;                             \
        return jitter(seed, 0.02) * (seconds);              \
    }
WORK(even, 0.1)
WORK(uneven, 0.3 * jitter(seed, 0.9))
WORK(saves, rank == 1 && step % 5 == 0 ? 3 : 0.2)
WORK(a_little_late, rank ? 1.08 : 1)
WORK(late_in_short_steps, rank ? 0.065 : 0.05)
WORK(late_in_long_steps, rank ? 1.3 : 1)

static void only_a_rank_that_costs_a_tenth_is_slow(void **state)
{
    (void)state;
    const double day = 86400;
    assert_true(first_called_slow(even, day) == 0);
    assert_true(first_called_slow(uneven, day) == 0);
    assert_true(first_called_slow(saves, day) == 0);
    assert_true(first_called_slow(a_little_late, day) == 0);
    assert_true(first_called_slow(late_in_short_steps, 60) > 0);
    assert_true(first_called_slow(late_in_long_steps, 60) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_name_the_root_or_nobody),
        cmocka_unit_test(the_culprit_of_a_random_hang_is_named),
        cmocka_unit_test(only_a_rank_that_costs_a_tenth_is_slow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

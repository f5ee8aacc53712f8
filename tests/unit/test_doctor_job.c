/* test_doctor_job.c - whom ddp-doctor job names, and how it reads NCCL and py-spy. */
#include "tests/unit/table.h"
#include "tools/doctor/job/judge.h"
#include "tools/doctor/job/ras.h"
#include "agent/watch/stacks.h"

#include <stdio.h>

enum { MOST_RANKS = 8 };

#define STACK(place, ...) .stack = {.steady = true, .where = place, __VA_ARGS__}
#define ALL_REDUCE STACK("all_reduce", .in_collective = true)
#define ASLEEP(place) .idle = 3, .blocked = 3, .connected = true, .wchan = place
#define POLLS .idle = 3, .activity = ACTIVITY_POLLING
#define SPINS .idle = 3, .blocked = 3, .activity = ACTIVITY_SPINNING
#define COMPUTES .activity = ACTIVITY_COMPUTING

/* A letter for each sort of rank; "-" is a task that has ended. */
static struct seen_rank rank_of(char letter)
{
    static const struct seen_rank sorts[] = {
        ['c'] = {.gpu = -1, ASLEEP("futex_do_wait"), ALL_REDUCE},
        ['l'] = {.gpu = -1, POLLS, ALL_REDUCE}, /* in a loop, and mostly there */
        ['p'] = {.gpu = 100, .cpu = 0.1, SPINS, ALL_REDUCE},
        ['b'] = {.gpu = -1, ASLEEP("futex_do_wait"), STACK("backward")},
        ['i'] = {.gpu = 100, .cpu = 1, SPINS, STACK("item")},
        ['d'] = {.gpu = 0, ASLEEP("pipe_read"), STACK("load")},
        ['z'] = {.gpu = -1, ASLEEP("hrtimer_nanosleep"), STACK("nap")},
        ['m'] = {.gpu = -1, .cpu = 0.1, COMPUTES, .stack.where = "train"},
        ['f'] = {.gpu = -1, ASLEEP("futex_do_wait")}, /* from here on, without a stack */
        ['s'] = {.gpu = -1, ASLEEP("hrtimer_nanosleep")},
        ['W'] = {.gpu = -1, .cpu = 1, COMPUTES},
        ['w'] = {.gpu = -1, .cpu = 0.01, POLLS},
        ['G'] = {.gpu = 90, .cpu = 1, COMPUTES},
        ['g'] = {.gpu = 0, .cpu = 1, COMPUTES},
        ['T'] = {.gpu = -1, .state = PROC_STOPPED},
        ['t'] = {.gpu = -1, .state = PROC_TRACED},
        ['D'] = {.gpu = -1, .state = PROC_IN_KERNEL, .wchan = "rpc_wait"},
    };
    struct seen_rank rank = sorts[(int)letter];
    rank.state = rank.state ? rank.state : PROC_ALIVE;
    return rank;
}

/* Rank r is process 7 of node nr, whose address is r. A "?" is a node that does not answer. */
static char *judge(const char *letters, struct seen_lags lags)
{
    const int pid = 7;
    struct seen_rank ranks[MOST_RANKS];
    struct seen_node nodes[MOST_RANKS];
    struct target target = {.tasks = (long)strlen(letters)};
    struct visit visit = {.nodes = nodes, .waited = 5};
    for (long r = 0; r < target.tasks; r++) {
        strlist_addf(&target.nodes, "n%ld", r);
        if (letters[r] == '?') {
            strlist_add(&visit.silent, target.nodes.items[r]);
            continue;
        }
        struct seen_node *node = &nodes[visit.node_count++];
        *node = (struct seen_node){target.nodes.items[r], "", .lags = lags};
        strlist_addf(&node->sight.addresses, "%ld", r);
        if (letters[r] == '-')
            continue;
        ranks[r] = rank_of(letters[r]);
        ranks[r].rank = r, ranks[r].pid = pid;
        strcpy(ranks[r].name, "a");
        node->sight.ranks = &ranks[r], node->tasks = &ranks[r].rank;
        node->sight.rank_count = node->task_count = 1;
    }
    struct judgement judgement = {0};
    struct text text = {0};
    judge_step(&target, &visit, &judgement);
    for (size_t i = 0; i < judgement.findings.count; i++)
        text_printf(&text, "%s%s: %s", i ? " + " : "", judgement.findings.items[i]->kind,
                    judgement.findings.items[i]->message);
    judgement_clear(&judgement);
    for (size_t i = 0; i < visit.node_count; i++)
        strlist_clear(&nodes[i].sight.addresses);
    strlist_clear(&visit.silent);
    strlist_clear(&target.nodes);
    return text_take(&text);
}

static void healthy_steps_have_no_finding(void **state)
{
    (void)state;
    static const char *const rows[] = {"m",    "mmmm", "lllm", "llz", "WWWW",
                                       "GGGG", "wwws", "mmmz", "WW-W"};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i], judge(rows[i], (struct seen_lags){0}), "");
}

static void the_rank_that_holds_up_the_others_is_named(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"cczc",
         "rank_elsewhere: rank 2 on n2 is idle in nap, while the other 3 wait in all_reduce"},
        {"zc",
         "rank_elsewhere: rank 0 on n0 is idle in nap, while the other 1 waits in all_reduce"},
        {"czzz", "rank_elsewhere: ranks 1-3 on n[1-3] are idle in nap, while the other 1 waits in "
                 "all_reduce"},
        {"ccm",
         "rank_elsewhere: rank 2 on n2 is busy in train, while the other 2 wait in all_reduce"},
        {"ppd",
         "rank_elsewhere: rank 2 on n2 is idle in load, while the other 2 wait in all_reduce"},
        {"bz", "rank_elsewhere: rank 1 on n1 is idle in nap, while the other 1 waits in backward"},
        {"diii", "rank_elsewhere: rank 0 on n0 is idle in load, while the other 3 wait in item"},
        {"fsc",
         "rank_elsewhere: rank 1 on n1 is idle in the kernel's hrtimer_nanosleep, while the other "
         "2 wait in the kernel's futex_do_wait"},
        {"cccc", "all_ranks_wait: all 4 ranks wait for a collective, in all_reduce"},
        {"WwWW", "rank_differs: rank 1 on n1 uses 1% of a CPU, while 3 others use 100%"},
        {"wWww", "rank_differs: rank 1 on n1 uses 100% of a CPU, while 3 others use 1%"},
        {"Gg", "rank_differs: rank 1 on n1 uses 0% of a GPU, while 1 other uses 90%"},
        {"cc-c", "task_ended: rank 2 has ended, while the other 3 wait in all_reduce"},
        {"ssss", "hang: no progress was seen: ranks 0-3 on n[0-3] are all idle in the kernel's "
                 "hrtimer_nanosleep"},
        {"iii", "hang: no progress was seen: ranks 0-2 on n[0-2] are all idle in item"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], judge(rows[i][0], (struct seen_lags){0}), rows[i][1]);
}

static void a_first_hand_fact_clears_the_ranks_that_merely_differ(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"cTzc", "stopped_rank: rank 1 on n1 is stopped by a signal (process 7, a)"},
        {"tWWw", "stopped_rank: rank 0 on n0 is held by a debugger (process 7, a)"},
        {"DcDz", "stuck_rank: ranks 0,2 on n[0,2] are stuck in the kernel (first: process 7, a, "
                 "in rpc_wait)"},
        {"c?zc",
         "node_not_answering: n1 does not answer: a task of ours did not start there within "
         "5 s, as it did on the other nodes"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][0], judge(rows[i][0], (struct seen_lags){0}), rows[i][1]);
}

#define MISMATCH(collective)                                 \
    "Errors\n\nWarnings\n========\n\n#0-0 (40e7) MISMATCH\n" \
    "  Communicator ranks have different " collective " operation counts\n"
#define ON(address) " -- GPU 0 managed by process 7 on node " address "\n"

static void nccl_names_the_rank_that_is_furthest_behind(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {MISMATCH("AllReduce") "  4 ranks have launched up to operation 19\n"
                               "  Rank 0 has launched up to operation 18" ON("2"),
         "rank_behind: rank 2 on n2 is behind, says NCCL: AllReduce count 18, where others "
         "have 19, "
         "in communicator 40e7"},
        {MISMATCH("collective") "  2 ranks have launched up to operation 3\n  Rank 0" ON(
             "0") "  Rank 1" ON("1") "  2 ranks have not launched any operations\n  Rank "
                                     "2" ON("2") "  Rank 4" ON("4") "  Rank 3 has launched "
                                                                    "up to operation 4" ON("3"),
         "rank_behind: ranks 2,4 on n[2,4] are behind, says NCCL: collective count 0, "
         "where others "
         "have 4, in communicator 40e7"},
        /* Half the ranks or more are not listed. */
        {MISMATCH("AllGather") "  4 ranks have launched up to operation 1\n"
                               "  Rank 3 has launched up to operation 2" ON("3"),
         ""},
        {"\nWarnings\n#0-0 (1) MISMATCH\n  Communicator ranks have different status\n"
         "  Rank 1 has status INIT" ON("1"),
         ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct seen_lags lags = ras_parse(rows[i][0]);
        assert_true(lags.answered);
        assert_row(rows[i][0], judge("GGGGG", lags), rows[i][1]);
        wire_clear(&seen_lags_type, &lags);
    }
    assert_false(ras_parse("SERVER PROTOCOL 2\nOK\nJob summary\n").answered);
}

#define FRAME(name, file) "{\"name\": \"" name "\", \"filename\": \"" file "\", \"line\": 5}"
#define TORCH "/e/lib/python3.12/site-packages/torch/"

static void a_stack_is_told_by_its_innermost_frame_and_the_programs_own(void **state)
{
    (void)state;
    /* clang-format off */
    struct seen_stack stack = stack_parse(
        "a warning\n[{\"thread_name\": \"MainThread\", \"frames\": ["
        FRAME("barrier", TORCH "distributed/distributed_c10d.py") ","
        FRAME("wrapper", TORCH "distributed/c10d_logger.py") ","
        FRAME("\\u001bmain", "/h/t.py") "]}, {\"frames\": [" FRAME("pin", "/h/t.py") "]}]");
    /* clang-format on */
    assert_true(stack.in_collective);
    assert_string_equal(stack.where, "barrier (distributed_c10d.py:5) < ?main (t.py:5)");
    wire_clear(&seen_stack_type, &stack);
    assert_null(stack_parse("Permission Denied: Try running again").where);
    assert_null(stack_parse("[{\"frames\": 3}, [").where);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_steps_have_no_finding),
        cmocka_unit_test(the_rank_that_holds_up_the_others_is_named),
        cmocka_unit_test(a_first_hand_fact_clears_the_ranks_that_merely_differ),
        cmocka_unit_test(nccl_names_the_rank_that_is_furthest_behind),
        cmocka_unit_test(a_stack_is_told_by_its_innermost_frame_and_the_programs_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* test_arrival.c - the roll call's decisions, at the coordinator and at an agent. */
#include "agent/protocol/arrival.h"
#include "tests/unit/table.h"

static const char *const outcomes[] = {"pending", "complete", "unreachable", "overdue",
                                       "wrong_key"};

/* With the user's --ddp-timeout, unless that is NULL. */
static struct timeouts timeouts_for(const char *seconds)
{
    static struct options options;
    char error[OPTION_ERROR_SIZE];
    options_init(&options);
    assert_true(!seconds || options_set(&options, OPTION_TIMEOUT, seconds, "", error));
    return options_timeouts(&options);
}

#define AT(seconds) .since_start = (seconds), .since_contact = (seconds)
#define SLURM .nodes = 4, .in_job = true, .has_pmix = true

static void the_coordinator_waits_investigates_and_gives_up(void **state)
{
    (void)state;
    static const struct {
        const char *title;
        struct coordinator_view view;
        const char *expected;
    } rows[] = {
        {"all there", {SLURM, .complete = 4, AT(0.1)}, "complete"},
        {"all there at the last moment", {SLURM, .complete = 4, AT(600)}, "complete"},
        {"a moment late", {SLURM, .complete = 3, AT(1.9)}, "pending"},
        {"late", {SLURM, .complete = 3, AT(2.1)}, "pending reach"},
        {"later", {SLURM, .complete = 3, AT(2.6)}, "pending reach notes"},
        {"no PMIx", {.nodes = 4, .in_job = true, AT(2.6)}, "pending reach"},
        {"no Slurm", {.nodes = 4, AT(2.6)}, "pending"},
        {"a slow image import", {SLURM, .complete = 3, AT(599)}, "pending reach notes failing"},
        {"never", {SLURM, .complete = 3, AT(600)}, "overdue kill"},
        {"cut off briefly",
         {SLURM, .complete = 3, .cut_off = 1, .cut_off_for = 4.9, AT(7)},
         "pending reach notes"},
        {"cut off",
         {SLURM, .complete = 3, .cut_off = 1, .cut_off_for = 5.1, AT(7.1),
          .kill_on_bad_exit = true},
         "unreachable"},
        {"cut off, and srun would wait",
         {SLURM, .complete = 3, .cut_off = 1, .cut_off_for = 5.1, AT(7.1)},
         "unreachable kill"},
        {"cut off, and another late",
         {SLURM, .complete = 2, .cut_off = 1, .cut_off_for = 5.1, AT(7.1),
          .kill_on_bad_exit = true},
         "unreachable kill"},
        {"cut off at the deadline",
         {SLURM, .complete = 3, .cut_off = 1, .cut_off_for = 1, AT(600), .kill_on_bad_exit = true},
         "unreachable"},
    };
    struct timeouts timeouts = timeouts_for(NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct coordinator_decision got = arrival_at_coordinator(&rows[i].view, &timeouts);
        assert_row(rows[i].title,
                   must_format("%s%s%s%s%s", outcomes[got.outcome], got.must_kill ? " kill" : "",
                               got.test_reach ? " reach" : "", got.seek_notes ? " notes" : "",
                               got.expect_failure ? " failing" : ""),
                   rows[i].expected);
    }
}

#define NO_CONTACT(seconds) .since_start = (seconds), .since_contact = -1

static void a_agent_tells_a_late_coordinator_from_one_out_of_reach(void **state)
{
    (void)state;
    static const struct {
        const char *title;
        struct agent_view view;
        const char *expected;
    } rows[] = {
        {"a fresh card", {AT(1.9)}, "pending"},
        {"a card, but no connection", {AT(2.1)}, "pending note failing"},
        {"still none", {AT(9.1)}, "unreachable note failing"},
        {"a card at the deadline", {.since_start = 601, .since_contact = 1}, "pending"},
        {"rank 0's host refuses", {NO_CONTACT(599)}, "pending"},
        {"rank 0 never comes", {NO_CONTACT(601)}, "overdue"},
        {"its host is silent", {NO_CONTACT(9), .silent_for = 9}, "pending failing"},
        {"and stays so", {NO_CONTACT(11), .silent_for = 11}, "unreachable failing"},
        {"but may be booting",
         {NO_CONTACT(99), .silent_for = 99, .host_is_given = true},
         "pending failing"},
        {"until the deadline",
         {NO_CONTACT(601), .silent_for = 601, .host_is_given = true},
         "unreachable failing"},
        {"another step on one of our ports", {NO_CONTACT(1), .rejections = 9}, "pending"},
        {"a head that is just ending",
         {NO_CONTACT(1), .rejections = 2, .port_is_given = true},
         "pending"},
        {"another key", {NO_CONTACT(1), .rejections = 3, .port_is_given = true}, "wrong_key"},
    };
    struct timeouts timeouts = timeouts_for(NULL);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct agent_decision got = arrival_at_agent(&rows[i].view, &timeouts);
        assert_row(rows[i].title,
                   must_format("%s%s%s", outcomes[got.outcome], got.leave_note ? " note" : "",
                               got.expect_failure ? " failing" : ""),
                   rows[i].expected);
    }
}

/* The coordinator can name the node, where the node could only name both ends. */
static void the_coordinator_gives_up_on_a_cut_before_the_agent_does(void **state)
{
    (void)state;
    static const char *const settings[] = {NULL, "3", "8", "60", "3600"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        struct timeouts timeouts = timeouts_for(settings[i]);
        struct coordinator_view coordinator = {SLURM, .complete = 3};
        while (arrival_at_coordinator(&coordinator, &timeouts).outcome == ARRIVAL_PENDING) {
            /* The later kind of evidence: a connection that the coordinator starts. */
            coordinator.since_start = coordinator.since_contact += 0.125;
            coordinator.cut_off_for += 0.125 * (double)coordinator.cut_off;
            coordinator.cut_off =
                coordinator.cut_off || arrival_at_coordinator(&coordinator, &timeouts).test_reach;
        }
        assert_int_equal(arrival_at_coordinator(&coordinator, &timeouts).outcome,
                         ARRIVAL_UNREACHABLE);
        struct agent_view agent = {AT(coordinator.since_contact + 1)};
        assert_int_equal(arrival_at_agent(&agent, &timeouts).outcome, ARRIVAL_PENDING);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_coordinator_waits_investigates_and_gives_up),
        cmocka_unit_test(a_agent_tells_a_late_coordinator_from_one_out_of_reach),
        cmocka_unit_test(the_coordinator_gives_up_on_a_cut_before_the_agent_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

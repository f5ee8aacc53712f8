/* arrival.c - the roll call's decisions, as pure functions of what is known and of the time. */
#include "agent/protocol/arrival.h"
#include "common/base/timing.h"

enum { REJECTIONS = 3 }; /* one may come from an agent that was just then ending */

/* On the direct route, silence is all the evidence there is, so it must last longer. */
static double direct_patience(const struct timeouts *timeouts)
{
    return 2 * timeouts->link;
}

struct coordinator_decision arrival_at_coordinator(const struct coordinator_view *view,
                                                   const struct timeouts *timeouts)
{
    bool overdue = view->since_start >= timeouts->arrival;
    if (view->complete == view->nodes)
        return (struct coordinator_decision){.outcome = ARRIVAL_COMPLETE};
    /* Nodes that are cut off know it, and exit with status 75 when srun ends them. */
    if (view->cut_off > 0 && (overdue || view->cut_off_for > timeouts->link))
        return (struct coordinator_decision){
            ARRIVAL_UNREACHABLE,
            .must_kill = view->complete + view->cut_off < view->nodes || !view->kill_on_bad_exit};
    if (overdue)
        return (struct coordinator_decision){ARRIVAL_OVERDUE, .must_kill = true};
    return (struct coordinator_decision){
        .test_reach = view->in_job && view->since_contact > SECONDS(COORDINATOR_TESTS_REACH_MS),
        .seek_notes = view->has_pmix && view->since_contact > SECONDS(COORDINATOR_SEEKS_NOTES_MS),
        .expect_failure = view->since_contact > direct_patience(timeouts) - 1,
    };
}

static enum arrival_outcome agents_outcome(const struct agent_view *view,
                                           const struct timeouts *timeouts)
{
    if (view->port_is_given && view->rejections >= REJECTIONS)
        return ARRIVAL_WRONG_KEY;
    if (view->since_contact >= 0)
        return view->since_contact > timeouts->link + SECONDS(AGENT_GIVES_UP_MS)
                   ? ARRIVAL_UNREACHABLE
                   : ARRIVAL_PENDING;
    if (view->since_start > timeouts->arrival)
        return view->silent_for > 0 ? ARRIVAL_UNREACHABLE : ARRIVAL_OVERDUE;
    /* Slurm's nodes are up before a step starts; a machine of ddp-run's may still be booting. */
    return !view->host_is_given && view->silent_for > direct_patience(timeouts)
               ? ARRIVAL_UNREACHABLE
               : ARRIVAL_PENDING;
}

struct agent_decision arrival_at_agent(const struct agent_view *view,
                                       const struct timeouts *timeouts)
{
    double trying = view->since_contact >= 0 ? view->since_contact : view->silent_for;
    bool cut_off = trying > SECONDS(AGENT_LEAVES_NOTE_MS);
    return (struct agent_decision){agents_outcome(view, timeouts),
                                   .leave_note = cut_off && view->since_contact >= 0,
                                   .expect_failure = cut_off};
}

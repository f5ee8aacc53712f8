/* decision.c - what follows a step that has failed. docs/failures.md has the same as a table. */
#include "supervisor/decision.h"
#include "common/base/status.h"

#include <signal.h>
#include <string.h>

enum { BY_SIGNAL = 128, BRIEF_SECONDS = 60 };

#define WIRE_OWNER struct history
WIRE_TYPE(history_type, WIRE(restarts), WIRE(spares), WIRE(first_step, .unset = -1), WIRE(brief),
          WIRE(node), WIRE(cause));
#undef WIRE_OWNER

bool decision_program_started(const struct step_evidence *evidence)
{
    return evidence->verdict.given ? evidence->verdict.status == 0 : evidence->watched;
}

static bool is_sent_signal(int number)
{
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGKILL ||
           number == SIGTERM || number == SIGUSR1 || number == SIGUSR2;
}

bool decision_has_failed(const struct situation *situation)
{
    const struct step_evidence *evidence = situation->evidence;
    if (situation->stopped)
        return false;
    /* Slurm counts the tasks of a node that it gives up as done, and kills the others. */
    if (situation->node_lost)
        return true;
    if (evidence->cancelled)
        return false;
    if (evidence->verdict.status || evidence->status || evidence->ended_by_us)
        return true;
    /* srun tells no plugin of a cancel, so a status that one may have caused proves nothing. */
    if (situation->status == BY_SIGNAL + SIGTERM && decision_program_started(evidence))
        return situation->only_slurm_knows;
    return situation->status != 0 && !is_sent_signal(situation->status - BY_SIGNAL);
}

bool decision_was_asked(const struct situation *situation)
{
    return situation->evidence->ended_by_us == REASON_ASKED && !situation->node_lost;
}

static bool is_brief(const struct situation *situation)
{
    const struct step_evidence *evidence = situation->evidence;
    return !situation->blamed && !evidence->ended_by_us && evidence->seconds < BRIEF_SECONDS;
}

static struct decision stop(const char *why)
{
    return (struct decision){NEXT_STOP, why};
}

struct decision decision_make(const struct situation *situation)
{
    const struct step_evidence *evidence = situation->evidence;
    const struct history *history = situation->history;
    bool may_restart = history->restarts < situation->restarts;
    if (!decision_has_failed(situation))
        return (struct decision){.action = NEXT_NOTHING};
    if (evidence->verdict.status == STATUS_REFUSED)
        return stop("the launch cannot work as it is");
    if (decision_was_asked(situation))
        return (struct decision){.action = *evidence->node ? NEXT_REPLACE_SUSPECT : NEXT_AGAIN};
    if (situation->host_lost)
        return (struct decision){.action = NEXT_REQUEUE};
    if (situation->blamed && situation->spares_serve &&
        (may_restart || !decision_program_started(evidence)))
        return (struct decision){.action = NEXT_REPLACE};
    if (situation->blamed && !situation->spares_serve)
        return stop("no spare can serve");
    if (!may_restart)
        return stop(situation->restarts ? "it has had all the restarts that --ddp-restarts allows"
                                        : "--ddp-restarts is not set");
    bool same_node = *evidence->node && strcmp(evidence->node, history->node) == 0;
    struct decision again = {.action = NEXT_AGAIN};
    if (same_node && situation->spares_serve)
        again.action = NEXT_REPLACE_SUSPECT;
    if (evidence->ended_by_us)
        return again;
    /* Above 128, a shell tells of a child that a signal has ended. */
    if (evidence->unanimous && evidence->status != 1 && evidence->status < BY_SIGNAL)
        return stop("all ranks chose to exit with that status");
    if (is_brief(situation) && history->brief)
        return stop("two attempts in a row failed in their first minute");
    return again;
}

struct history decision_remember(const struct situation *situation, enum next_action action)
{
    struct history history = *situation->history;
    if (decision_was_asked(situation) ||
        (action == NEXT_REPLACE && !decision_program_started(situation->evidence)))
        return history;
    history.restarts++;
    history.brief = is_brief(situation);
    history.node = action == NEXT_AGAIN ? situation->evidence->node : "";
    return history;
}

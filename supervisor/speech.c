/* speech.c - what the supervisor prints of the core's decisions, and puts into the report. */
#include "supervisor/speech.h"

#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"

#include <stdlib.h>
#include <sys/wait.h>

#define GATHER_SECONDS 10

/* The text of the time is made once, so that it is the same in the output and in the report. */
static const struct report_failure *describe_failure(struct speech *speech, double now)
{
    const struct first_failure *first = &speech->core->first;
    struct report_failure *failure = &speech->failure;
    if (!*failure->time || speech->failure_time != first->time)
        report_time(failure->time, now - first->time);
    speech->failure_time = first->time;
    failure->rank = first->rank;
    failure->node = first->node;
    failure->status = failure_exit_status(first->status);
    failure->signal = WIFSIGNALED(first->status) ? WTERMSIG(first->status) : 0;
    return failure;
}

static const char *noun_of(const struct core *core)
{
    return core->step.ranks || core->first.of_ddp_run ? "rank" : "task";
}

/* ddp-run names its own ranks, and among independent tasks none is the first. */
static bool speaks_of_failures(const struct speech *speech)
{
    const struct request *request = speech->request;
    return speech->core->step.task_count > 1 && !request->origin.by_ddp_run &&
           request->options.env != ENV_NONE && !policy_is_quiet() && !speech->core->cancelled;
}

static void print_first_failure(struct speech *speech, double now)
{
    const struct core *core = speech->core;
    const struct report_failure *failure = describe_failure(speech, now);
    struct findings found = {0};
    char *how = failure_describe(core->first.status);
    bool waits =
        core->settings.ends_step && core->settings.grace > 1 && !(core->done & ACTION_SUM_UP);
    struct finding *finding =
        findings_raise(&found, waits ? FINDING_FIRST_FAILURE_GRACE : FINDING_FIRST_FAILURE,
                       "%s %ld on %s failed first: it %s, at %s", noun_of(core), failure->rank,
                       failure->node, how, failure->time);
    finding->severity = SEVERITY_WARNING;
    if (waits)
        finding_complete_cure(finding, "%.0f s to finish%s", core->settings.grace,
                              core->settings.longest_grace > core->settings.grace
                                  ? ", and longer while they write or compute"
                                  : "");
    if (!core->first.of_ddp_run)
        print_findings(&found);
    speech->failure_shown = policy_shows(finding);
    speech->failed_at_first = core->failed;
    findings_clear(&found);
    free(how);
}

/* What the others printed meanwhile may have pushed the first message out of sight. */
static void sum_up(const struct speech *speech)
{
    const struct core *core = speech->core;
    const char *noun = noun_of(core);
    long later = core->failed - 1;
    if (core->expired)
        print_line("the step is ended, %.0f s after the failure of %s %ld on %s", core->grace, noun,
                   core->first.rank, core->first.node);
    else if (core->failed > speech->failed_at_first && !core->first.of_ddp_run)
        print_line("%ld more %s%s failed after %s %ld on %s, so read what that one printed first",
                   later, noun, text_plural(later), noun, core->first.rank, core->first.node);
}

static void announce_end(const struct core *core)
{
    char *dead = hostlist_compress(&core->dead);
    if (core->reason == REASON_DEAD)
        print_timed("the step is ended because of %s, as --ddp-restarts is set", dead);
    else if (core->reason == REASON_HANG)
        print_timed("the step is ended, as it has made no progress for %.0f s",
                    core->settings.hang);
    else
        print_timed("the step is ended, as ddp-doctor restart has asked");
    free(dead);
}

bool speech_tell(struct speech *speech, unsigned actions, bool at_end, double now)
{
    const struct core *core = speech->core;
    size_t fresh = core->findings.count - speech->printed;
    bool prints = fresh > 0 && (actions || at_end || now >= speech->next_print);
    if (prints) {
        print_findings(&(struct findings){core->findings.items + speech->printed, fresh});
        speech->printed += fresh;
        speech->next_print = now + GATHER_SECONDS;
    }

    if ((actions & ACTION_NAME_FAILURE) && speaks_of_failures(speech))
        print_first_failure(speech, now);
    if ((actions & ACTION_SUM_UP) && speech->failure_shown && core->settings.ends_step &&
        !(core->done & ACTION_ANNOUNCE_END))
        sum_up(speech);
    if (actions & ACTION_ANNOUNCE_END)
        announce_end(core);
    return prints || (actions & (ACTION_NAME_FAILURE | ACTION_ANNOUNCE_END));
}

char *speech_cause(const struct speech *speech)
{
    const struct core *core = speech->core;
    if (core->reason == REASON_HANG)
        return must_format("it hung: %s", core->progress.hang);
    if (core->reason == REASON_ASKED)
        return must_strdup("ddp-doctor restart has ended it");
    if (core->first.rank < 0 && !core->dead.count)
        return must_strdup("");
    char *detail, *cause;
    if (core->first.rank >= 0) {
        detail = failure_describe(core->first.status);
        cause = must_format("%s %ld on %s %s", noun_of(core), core->first.rank, core->first.node,
                            detail);
    } else {
        detail = hostlist_compress(&core->dead);
        cause = must_format("%s was cut off, or lost a GPU", detail);
    }
    free(detail);
    return cause;
}

struct report_outcome speech_outcome(struct speech *speech, int status, double now)
{
    const struct core *core = speech->core;
    struct report_outcome outcome = {status, .first_failure.rank = -1, .findings = core->findings};
    if (core->reason == REASON_HANG)
        outcome.status = STATUS_HANG;
    else if (core->first.rank >= 0)
        outcome.status = failure_exit_status(core->first.status);
    else if (core->refused)
        outcome.status = STATUS_REFUSED;
    else if (core->done & ACTION_ANNOUNCE_END)
        outcome.status = STATUS_FAULT;
    if (core->first.rank >= 0 && !(core->cancelled && core->step.task_count > 1))
        outcome.first_failure = *describe_failure(speech, now);
    return outcome;
}

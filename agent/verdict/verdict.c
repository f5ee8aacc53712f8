/* verdict.c - how a check turned out, and what follows from it. */
#include "agent/verdict/verdict.h"
#include "agent/watch/uplink.h"
#include "checks/driver.h"
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/timing.h"
#include "common/findings/exclusion.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/findings/report_name.h"
#include "common/findings/system_log.h"
#include "common/launch/link.h"
#include "common/launch/recovery.h"
#include "common/slurm/controller.h"
#include "common/slurm/requeue.h"
#include "pmix_glue/bridge.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTED_ERRORS 8

void verdict_raise_loss(struct findings *findings, const char *node, long rank)
{
    char *who = rank < 0 ? must_strdup("the agent") : must_format("rank %ld", rank);
    finding_blame(findings_raise(findings, FINDING_LOST_TASK,
                                 "%s on %s died or stopped answering during the check", who, node),
                  node);
    free(who);
}

/* Whether srun would start the step again on a spare. */
static bool has_spares(const struct task *task)
{
    return task_env(task, JOB_NODES_VARIABLE) && *task->request.rendezvous.alarm_token;
}

static void write_to_log(const char *severity, const char *kind, const char *text)
{
    char *line = must_format("%s: %s%s%.900s", severity, kind, *kind ? ": " : "", text);
    link_log(AGENT_LOG_FD, line);
    free(line);
}

/* What cannot come from our own ports and files, nor from the job's settings. */
static bool is_against_hardware(const struct finding *finding)
{
    const char *kind = finding->kind;
    if (!finding->exclude.count || strstr(kind, "_unreachable"))
        return false;
    return text_after(kind, "gpu_") || text_after(kind, "peer_") || strstr(kind, "_corrupt") ||
           strstr(kind, "_below_floor") || finding_is(finding, FINDING_DRIVER_HANG) ||
           finding_is(finding, FINDING_NCCL_GPU);
}

static bool is_excused(const struct task *task, const struct finding *finding)
{
    return task->request.options.checks_only && finding->severity != SEVERITY_WARNING &&
           !is_against_hardware(finding);
}

int verdict_status(const struct task *task, const struct verdict *verdict)
{
    int status = 0;
    for (size_t i = 0; i < verdict->report.findings.count && status != STATUS_REFUSED; i++) {
        enum severity severity = verdict->report.findings.items[i]->severity;
        if (severity != SEVERITY_WARNING && !is_excused(task, verdict->report.findings.items[i]))
            status = severity == SEVERITY_REFUSAL ? STATUS_REFUSED : STATUS_FAULT;
    }
    return task->request.options.on_fail == ON_FAIL_WARN ? 0 : status;
}

/* A node that lacks the interface cannot say so, if that is why it is cut off. */
static void mention_interface(const struct task *task, const struct findings *findings)
{
    const char *interface = task->request.options.text[OPTION_INTERFACE];
    bool cut_off = false;
    for (size_t i = 0; i < findings->count; i++)
        cut_off |= finding_is(findings->items[i], FINDING_MASTER_UNREACHABLE);
    if (cut_off && *interface && !task->request.options.checks_only)
        print_line("  interface=%s is set, so every node needs an address there", interface);
}

void verdict_settle(const struct task *task, struct verdict *verdict)
{
    const struct request *request = &task->request;
    exclusions_decide(&verdict->report.findings,
                      (struct exclusion_step){(size_t)request->layout.node_count,
                                              .known_good = request->origin.by_doctor});
    for (size_t i = 0; i < verdict->report.findings.count; i++) {
        struct finding *finding = verdict->report.findings.items[i];
        if (is_excused(task, finding)) {
            finding->severity = SEVERITY_WARNING;
            strlist_clear(&finding->exclude);
        }
    }
}

void verdict_announce(const struct task *task, const struct verdict *verdict)
{
    const struct findings *findings = &verdict->report.findings;
    print_expects_spare = verdict_status(task, verdict) && has_spares(task);
    print_findings(findings);
    mention_interface(task, findings);
    if (findings_errors(findings, 0) && verdict_status(task, verdict) == 0)
        print_line("warning: the program runs all the same, because of %son-fail=warn",
                   catalogue_flag_prefix());
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = findings->items[i];
        write_to_log(finding->severity == SEVERITY_WARNING ? "warning" : "error", finding->kind,
                     finding->message);
    }
}

const struct report *verdict_report(const struct task *task, struct verdict *verdict)
{
    struct report *report = &verdict->report;
    for (enum check_level level = 0; level < LEVEL_COUNT; level++) {
        struct check_result *check = &verdict->checks[level];
        check->name = checks_level_name(level);
        if (check->status == CHECK_SKIPPED && !*check->reason)
            snprintf(check->reason, sizeof(check->reason), "the check ended before this level");
    }
    report->checks = verdict->checks;
    report->check_count = LEVEL_COUNT;
    report->world_size = task->request.layout.world_size;
    report->job = task->request.slurm.job;
    report->step = task->request.slurm.step;
    report->partition = task_env(task, "SLURM_JOB_PARTITION");
    report->uid = getuid();
    report->partly_checked = !verdict->complete && !findings_errors(&report->findings, 0);
    report->restart = env_number(task->request.env.items, RESTART_COUNT_VARIABLE, INT_MAX, 0);
    struct strlist dropped = {0};
    strlist_split(&dropped, task_env(task, BAD_NODES_VARIABLE), ",");
    report->spares_used = (long)dropped.count;
    strlist_clear(&dropped);
    report->seconds = clock_awake() - task->started;
    report_stamp(report);
    return report;
}

/* A step that starts again must not replace the report of the one that failed. */
static void keep_earlier_report(const struct task *task, const char *path)
{
    const char *step = task_env(task, EARLIER_STEP_VARIABLE);
    struct stat file;
    if (!step || lstat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return;
    char *kept = must_format("%s.%s", path, step);
    rename(path, kept);
    free(kept);
}

static void save_to(const struct task *task, struct verdict *verdict, const char *path,
                    bool is_sites)
{
    const char *why = "it is on FUSE, where a write that hangs would get the node drained";
    int error = EPERM;
    if (!is_sites || !report_is_on_fuse(path)) {
        keep_earlier_report(task, path);
        error = report_write(path, verdict_report(task, verdict));
        why = error == ETIMEDOUT ? "the file system does not answer; use a local folder"
                                 : strerror(error);
    }
    char *trouble =
        text_make_printable(must_format("the report could not be written to %.700s on %s: %s", path,
                                        task->request.layout.node_name, why));
    if (error && policy_is_quiet())
        write_to_log("warning", "", trouble);
    else if (error)
        print_line("warning: %s", trouble);
    free(trouble);
}

void verdict_save(const struct task *task, struct verdict *verdict)
{
    const struct request *request = &task->request;
    for (enum report_owner owner = 0; owner < REPORT_OWNERS; owner++) {
        char *path = report_name(request, owner);
        if (path)
            save_to(task, verdict, path, owner == REPORT_OF_SITE);
        free(path);
    }
}

/* Those that blame a node come first, so that the cause is among them. */
static size_t choose_errors(const struct findings *findings, struct finding *chosen[NOTED_ERRORS])
{
    size_t count = 0;
    for (int blames = 1; blames >= 0; blames--)
        for (size_t i = 0; i < findings->count && count < NOTED_ERRORS; i++)
            if (findings->items[i]->severity != SEVERITY_WARNING &&
                (findings->items[i]->exclude.count > 0) == blames)
                chosen[count++] = findings->items[i];
    return count;
}

static void tell_supervisor(const struct task *task, const struct verdict *verdict,
                            const struct strlist *blamed)
{
    struct finding *errors[NOTED_ERRORS];
    char *culprits = hostlist_compress(blamed);
    struct step_verdict told = {
        .given = true,
        .status = verdict_status(task, verdict),
        .blamed = culprits,
        .nodes = task->request.layout.node_list,
        .checked = task->checks,
        .complete = verdict->complete,
        .gpus = verdict->report.gpus_checked > 0,
        .findings = {errors, choose_errors(&verdict->report.findings, errors)},
    };
    uplink_send_verdict(&task->request, &told);
    free(culprits);
}

static bool misses_a_node(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (finding_is(findings->items[i], FINDING_MASTER_UNREACHABLE) ||
            finding_is(findings->items[i], FINDING_MISSING_TASK) ||
            finding_is(findings->items[i], FINDING_LOST_TASK))
            return true;
    return false;
}

void verdict_end_step(const struct task *task)
{
    const struct request *request = &task->request;
    /* Otherwise srun waits for a dead node until Slurm gives it up. The relauncher sets the status.
     */
    bool at_once = has_spares(task);
    struct bridge *bridge = request->rendezvous.use_pmix && !at_once ? bridge_start() : NULL;
    if (bridge) {
        bridge_abort_step(bridge, STATUS_FAULT);
        bridge_stop(bridge);
    } else if (*request->slurm.job && !request->origin.batch &&
               (at_once || !request->slurm.kill_on_bad_exit)) {
        controller_signal(request->slurm.job, request->slurm.step, SIGKILL);
    }
}

void verdict_follow_up(const struct task *task, const struct verdict *verdict)
{
    const struct findings *findings = &verdict->report.findings;
    struct strlist blamed = {0};
    print_blamed_nodes(findings, &blamed);
    tell_supervisor(task, verdict, &blamed);
    if (task->request.options.on_fail == ON_FAIL_REQUEUE &&
        verdict_status(task, verdict) == STATUS_FAULT)
        requeue_job(task->request.slurm.job, &blamed, print_cause(findings));
    strlist_clear(&blamed);
    /* It may be dead, and a spare must not wait for Slurm to find that out. The first task to exit
     * ends this one, so this cannot come later. */
    if (verdict_status(task, verdict) && misses_a_node(findings) && has_spares(task)) {
        output_await(NULL);
        verdict_end_step(task);
    }
}

int verdict_turn(long node)
{
    int turn = 0;
    while ((node /= 2) > 0)
        turn++;
    return turn;
}

void verdict_alone(const struct task *task, struct verdict *verdict, double delay, int turn)
{
    int status = verdict_status(task, verdict);
    if (status == 0 && turn > 0)
        return;
    if (status != 0)
        clock_sleep(delay + turn * SECONDS(TURN_MS));
    verdict->checks[LEVEL_ROLL_CALL].status = CHECK_FAIL;
    verdict_settle(task, verdict);
    verdict_announce(task, verdict);
    const struct findings *findings = &verdict->report.findings;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i]->exclude.count)
            system_log_findings(&(struct findings){&findings->items[i], 1},
                                findings->items[i]->exclude.items[0], task->request.slurm.job,
                                task->request.slurm.step);
    verdict_save(task, verdict);
    verdict_follow_up(task, verdict);
    output_await(NULL);
    if (status != 0)
        verdict_end_step(task);
}

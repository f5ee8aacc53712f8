/* postmortem.c - check nodes afresh: those of a step that has ended, or of a job that begins. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/launch/program.h"
#include "common/launch/recovery.h"
#include "common/launch/srun_args.h"
#include "supervisor/relaunch/child.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/nodes.h"
#include "supervisor/relaunch/postmortem.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define RESOURCE_SECONDS 30 /* another step may have taken them meanwhile */
#define EXIT_SECONDS 10
#define FAILED_EXIT_SECONDS 3 /* it may be waiting for a dead node */
#define SILENT_SECONDS 2      /* for a node that has long been silent */
#define PATIENCE 1.5          /* times the longest outage */
#define GPU_PHASES 6

enum { WITNESSES = 2, VERDICT_FD = 3, MOST_OUTPUT = 1 << 20 };

static void blame(struct findings *findings, const struct strlist *nodes, const char *evidence)
{
    if (!nodes->count)
        return;
    char *list = hostlist_compress(nodes);
    struct finding *finding = findings_raise(findings, FINDING_NODE_DEAD, "%s %s dead: %s", list,
                                             nodes->count == 1 ? "is" : "are", evidence);
    for (size_t i = 0; i < nodes->count; i++)
        finding_blame(finding, nodes->items[i]);
    free(list);
}

/* A node whose agent answered to the end is alive, even if its slurmd is stopped or restarting.
 * That is waited for, since no step can start without it. */
static void call_patiently(const struct srun *srun, struct roll *roll, const struct strlist *silent)
{
    struct strlist missing = {0}, answered = {0};
    strlist_add_all(&missing, &roll->dead);
    strlist_add_all(&missing, &roll->mute);
    nodes_without(&missing, silent, &answered);
    struct roll again = nodes_call(&answered, PATIENCE * srun->timeouts.outage);
    strlist_clear(&roll->dead);
    nodes_within(&missing, silent, &roll->dead);
    strlist_add_all(&roll->dead, &again.dead);
    strlist_add_all(&roll->dead, &again.mute);
    roll->witnesses += again.witnesses;
    roll_clear(&again);
    strlist_clear(&missing);
    strlist_clear(&answered);
}

/* Unless another host answers, it may be this one that is cut off; it then returns false. */
static bool find_unanswering(const struct srun *srun, const struct job *job,
                             const struct strlist *nodes, const struct step_evidence *evidence,
                             struct strlist *dead)
{
    struct strlist called = {0}, others = {0}, missing = {0};
    nodes_within(nodes, &job->nodes, &called);
    nodes_without(&job->nodes, nodes, &others);
    for (size_t i = 0; i < others.count && i < WITNESSES; i++)
        strlist_add(&called, others.items[others.count - 1 - i]);
    struct roll roll =
        nodes_call(&called, evidence->watched ? SILENT_SECONDS : srun->timeouts.silence);
    /* A witness that is dead is not waited for. */
    strlist_add_all(&others, &evidence->silent);
    if (evidence->watched)
        call_patiently(srun, &roll, &others);
    nodes_within(nodes, &roll.dead, &missing);
    bool has_contrast = roll.witnesses > 0 || missing.count == 0;
    if (has_contrast)
        strlist_add_all(dead, &missing);
    roll_clear(&roll);
    strlist_clear(&called);
    strlist_clear(&others);
    strlist_clear(&missing);
    return has_contrast;
}

struct examination postmortem_seek_dead(const struct srun *srun, const struct job *job,
                                        const struct strlist *nodes,
                                        const struct step_evidence *evidence)
{
    struct examination found = {0};
    struct strlist given_up = {0}, dead = {0};
    nodes_without(nodes, &job->nodes, &given_up);
    blame(&found.verdict.findings, &given_up, "Slurm has given it up");
    found.alone = !find_unanswering(srun, job, nodes, evidence, &dead);
    blame(&found.verdict.findings, &dead, "its slurmd does not answer, while other nodes' do");
    found.given_up = given_up.count > 0;
    found.dead = found.verdict.given = found.verdict.findings.count > 0;
    found.verdict.status = found.dead ? STATUS_FAULT : 0;
    if (found.alone)
        found.trouble = must_strdup("none of the others answers this host");
    strlist_clear(&given_up);
    strlist_clear(&dead);
    return found;
}

/* The report must not replace that of the step itself. */
static void add_report(struct strlist *words, const char *pattern)
{
    if (*pattern && !strstr(pattern, "%s") && !text_after(pattern, "/dev/std"))
        command_line_add(words, "--ddp-report=%s%s", pattern, ".%s");
}

/* Whether the check may have passed only because the step's script could still mend its variables.
 * What failed then must not count as a new fault now. */
static bool relied_on_script(const struct srun *srun, bool partial)
{
    if (!partial && !env_get(srun->env.items, "NCCL_SOCKET_IFNAME"))
        return false;
    char *const *command = srun_args_scan(srun->words.items).command;
    struct program program = program_read(command, srun->env.items, 1);
    program_clear(&program);
    return program.sets_up;
}

/* The step's own flags and variables give it the same GPUs, libraries and container. */
static struct srun checking_srun(const struct srun *srun, const struct job *job,
                                 const struct strlist *nodes, bool partial)
{
    const struct options *options = &srun->options;
    struct srun check = {0};
    strlist_add_all(&check.words, &srun->words);
    command_line_only_check(&check.words, relied_on_script(srun, partial));
    srun_confine(&check, nodes, &job->nodes);
    command_line_add(&check.words, "--immediate=%d", RESOURCE_SECONDS);
    command_line_add(&check.words, "--ddp=on");
    command_line_add(&check.words, "--ddp-watch=off");
    command_line_add(&check.words, "--ddp-restarts=0");
    command_line_add(&check.words, "--ddp-hang=0");
    command_line_add(&check.words, "--ddp-on-fail=abort");
    if (options->check == CHECKS_OFF)
        command_line_add(&check.words, "--ddp-check=auto");
    add_report(&check.words, options->text[OPTION_REPORT]);

    strlist_add_all(&check.env, &srun->env);
    if (job_has_stale_step(srun, job))
        env_set(&check.env, "SLURM_OVERLAP", "1");
    return check;
}

static char *last_line(int fd)
{
    struct text output = {0};
    struct strlist lines = {0};
    if (lseek(fd, 0, SEEK_SET) == 0)
        text_read_fd(fd, MOST_OUTPUT, &output);
    strlist_split(&lines, output.data, "\n");
    char *line = must_format("%.300s", lines.count ? lines.items[lines.count - 1] : "no answer");
    strlist_clear(&lines);
    free(output.data);
    return line;
}

/* Clears `check`. */
static struct examination run_check(const struct srun *srun, struct srun check)
{
    env_set(&check.env, RELAUNCH_NODES, "");
    strlist_addf(&check.env, RELAUNCH_CHECK "=%d", VERDICT_FD);
    free(check.words.items[0]);
    check.words.items[0] = must_strdup(srun->path);

    int output = memfd_create("ddp-output", MFD_CLOEXEC), ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    pid_t child =
        process_start(&(struct process_spec){.argv = check.words.items,
                                             .env = check.env.items,
                                             .fds = {PROCESS_DEV_NULL, output, output, ends[1]},
                                             .fd_count = VERDICT_FD + 1});
    close(ends[1]);
    const struct timeouts *timeouts = &srun->timeouts;
    double deadline =
        clock_awake() + RESOURCE_SECONDS + timeouts->arrival + GPU_PHASES * timeouts->gpu;
    struct step_evidence evidence = {0};
    if (child > 0 && child_await_input(child, ends[0], deadline))
        evidence = srun_read_evidence(ends[0]);
    else
        close(ends[0]);
    struct examination found = {.verdict = evidence.verdict};
    evidence.verdict = (struct step_verdict){0};
    wire_clear(&step_evidence_type, &evidence);
    int status = child > 0 ? failure_exit_status(child_end(
                                 child, found.verdict.status ? FAILED_EXIT_SECONDS : EXIT_SECONDS))
                           : 0;
    if (!found.verdict.given) {
        found.trouble = last_line(output);
        found.cancelled = status == 128 + SIGKILL || status == 128 + SIGTERM;
    }
    close(output);
    strlist_clear(&check.words);
    strlist_clear(&check.env);
    return found;
}

void examination_clear(struct examination *examination)
{
    wire_clear(&step_verdict_type, &examination->verdict);
    free(examination->trouble);
    *examination = (struct examination){0};
}

/* An outage can make Slurm lose a launch, and the nodes that got it then wait long for the others.
 * A node may also be late for a good reason, such as a prolog. So only a second try has the full
 * time. */
static struct examination check_twice_if_late(const struct srun *srun, const struct job *job,
                                              const struct strlist *nodes, bool partial)
{
    struct srun check = checking_srun(srun, job, nodes, partial);
    const struct timeouts *timeouts = &srun->timeouts;
    command_line_add(&check.words, "--ddp-timeout=arrival:%.0f,link:%.0f,gpu:%.0f",
                     fmin(timeouts->arrival, 2 * timeouts->outage), timeouts->link, timeouts->gpu);
    struct examination found = run_check(srun, check);
    bool was_late = false;
    for (size_t i = 0; i < found.verdict.findings.count; i++)
        was_late |= finding_is(found.verdict.findings.items[i], FINDING_MISSING_TASK);
    if (!was_late || child_pending_signal())
        return found;
    examination_clear(&found);
    return run_check(srun, checking_srun(srun, job, nodes, partial));
}

struct examination postmortem_examine(const struct srun *srun, struct job *job,
                                      const struct strlist *nodes,
                                      const struct step_evidence *evidence)
{
    struct examination found = postmortem_seek_dead(srun, job, nodes, evidence);
    if (found.dead || found.alone || child_pending_signal())
        return found;
    found = check_twice_if_late(srun, job, nodes, !evidence->verdict.complete);
    if (found.verdict.given && (!found.verdict.status || found.verdict.findings.count == 0))
        return found;

    /* A node may also die during the check, which may then blame nobody, or be killed for it. */
    job_load(job, srun);
    struct examination dead = {0};
    if (job->runs && !(found.verdict.given && *found.verdict.blamed))
        dead = postmortem_seek_dead(srun, job, nodes, &(struct step_evidence){0});
    examination_clear(dead.dead ? &found : &dead);
    return dead.dead ? dead : found;
}

struct examination postmortem_compare(const struct srun *srun, const struct strlist *nodes,
                                      const char *third)
{
    struct strlist all = {0};
    strlist_add_all(&all, nodes);
    strlist_add(&all, third);
    struct srun check = srun_beside(srun, &all, "ddp-check");
    strlist_split(&check.words,
                  "--ddp=on --ddp-check=host --ddp-watch=off --ddp-restarts=0 --ddp-on-fail=abort",
                  " ");
    strlist_addf(&check.words, "--ddp-timeout=link:%.0f", srun->timeouts.link);
    strlist_add(&check.words, "true");
    strlist_clear(&all);
    return run_check(srun, check);
}

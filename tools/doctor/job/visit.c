/* visit.c - run our own steps beside the user's, and gather what they find.
 *
 * One step runs an agent on each node. The other is the plugin's own host check, so links are
 * tested and blamed as at a launch. Both overlap the job's steps and so wait for no resources.
 *
 * Slurm gives up a launch that misses one node, and the check would only wait for it. So the
 * agents first say that they are there, and both steps then run on just the nodes that did. */
#include "checks/check.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/findings/report.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/on_node.h"
#include "tools/doctor/job/own_step.h"
#include "tools/doctor/job/visit.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Shares of the time allowed. */
#define ROLL_CALL_SHARE 0.25     /* for the nodes to say that they are there */
#define LATE_ROLL_CALL_SHARE 0.4 /* if more keep coming */
#define QUIET_SHARE 0.075        /* after which no more are coming */
#define AGENT_SHARE 0.4
#define LINK_SHARE 0.1
#define LAST_SHARE 0.9 /* the rest is for ending the steps */
#define END_SECONDS 0.3

struct srun {
    pid_t pid;
    int fd;             /* its stdout and stderr; -1 once they are closed */
    struct text output; /* since the last whole line */
    char said[256];     /* the first error of srun's own, or else its last line */
};

struct agent_output {
    bool present, ended;
    struct text json;
};

struct run {
    const struct target *target;
    double started, seconds;
    bool ras;
    struct strlist nodes;
    struct agent_output *agents; /* by node */
    size_t present, ended;
    double last_arrival;
    bool without_gpus;
    struct srun look, links;
    struct text report; /* of the links; srun's own lines may come between its lines */
};

/* Consumes the step. */
static struct srun start_srun(struct own_step *step)
{
    struct srun srun = {.fd = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) == 0) {
        srun.pid = process_start(&(struct process_spec){step->words.items, step->env.items,
                                                        .fds = {PROCESS_DEV_NULL, ends[1], ends[1]},
                                                        .fd_count = 3});
        snprintf(srun.said, sizeof(srun.said), "%s", srun.pid < 0 ? strerror(errno) : "");
        close(ends[1]);
        srun.fd = ends[0];
    }
    own_step_clear(step);
    return srun;
}

/* On SIGTERM srun cancels its step. It may then wait for a dead node, which we do not. */
static void stop_srun(struct srun *srun)
{
    if (srun->pid > 0 && !process_wait(srun->pid, srun->fd < 0 ? END_SECONDS : 0, NULL)) {
        kill(srun->pid, SIGTERM);
        if (!process_wait(srun->pid, END_SECONDS, NULL))
            process_kill(srun->pid, END_SECONDS);
    }
    if (srun->fd >= 0)
        close(srun->fd);
    free(srun->output.data);
    *srun = (struct srun){.fd = -1};
}

static void stop_agents(struct run *run)
{
    stop_srun(&run->look);
    for (size_t i = 0; run->agents && i < run->target->nodes.count; i++)
        free(run->agents[i].json.data);
    free(run->agents);
    run->agents = NULL;
    run->present = run->ended = 0;
}

static void start_agents(struct run *run)
{
    struct own_step step = own_step_create(run->target, &run->nodes);
    stop_agents(run);
    run->agents = must_calloc(run->target->nodes.count, sizeof(*run->agents));
    if (run->without_gpus)
        strlist_add(&step.words, "--gres=none");
    else if (run->target->gpus > 0) /* a cgroup may hide those that the step does not ask for */
        strlist_addf(&step.words, "--gres=gpu:%ld", run->target->gpus);
    own_step_add_self(&step, "job");
    if (run->ras)
        strlist_add(&step.words, "--ras");
    strlist_addf(&step.words, "--on-node=%.0f", run->seconds * AGENT_SHARE);
    strlist_addf(&step.words, "%s.%s", run->target->job, run->target->step);
    run->look = start_srun(&step);
}

static void start_links(struct run *run)
{
    struct own_step step = own_step_create(run->target, &run->nodes);
    strlist_split(&step.words,
                  "--gres=none --ddp=on --ddp-check=host --ddp-env=none --ddp-bind=none "
                  "--ddp-on-fail=abort --ddp-report=/dev/stderr",
                  " ");
    strlist_addf(&step.words, "--ddp-timeout=link:%.0f,arrival:%.0f", run->seconds * LINK_SHARE,
                 run->seconds * ROLL_CALL_SHARE);
    strlist_add(&step.words, "true");
    run->links = start_srun(&step);
}

/* `line` is "NODE PIECE". */
static void hear_agent(struct run *run, char *line)
{
    const char *node = strsep(&line, " ");
    size_t i = 0;
    while (i < run->nodes.count && strcmp(run->nodes.items[i], node) != 0)
        i++;
    if (i == run->nodes.count || !line || run->agents[i].ended)
        return;
    struct agent_output *agent = &run->agents[i];
    if (!agent->present)
        run->last_arrival = clock_awake();
    run->present += !agent->present;
    agent->present = true;
    if (*line == AGENT_PIECE)
        text_printf(&agent->json, "%s", line + 1);
    agent->ended = *line == AGENT_END;
    run->ended += agent->ended;
}

static void hear_line(struct run *run, struct srun *srun, char *line)
{
    if (text_after(line, AGENT_MARK " "))
        hear_agent(run, line + strlen(AGENT_MARK " "));
    else if (srun == &run->links && *line && strchr("{ }", *line))
        text_printf(&run->report, "%s\n", line);
    else if (*line && !strstr(srun->said, "error: ") && !strstr(srun->said, "--ddp"))
        snprintf(srun->said, sizeof(srun->said), "%s", line);
}

static void read_srun(struct run *run, struct srun *srun)
{
    char chunk[1 << 16];
    struct text *output = &srun->output;
    ssize_t got = read(srun->fd, chunk, sizeof(chunk));
    if (got <= 0) {
        close(srun->fd);
        srun->fd = -1;
        return;
    }
    text_append(output, chunk, (size_t)got);
    char *line = output->data, *last = line + output->length;
    for (char *end; (end = memchr(line, '\n', (size_t)(last - line))); line = end + 1) {
        *end = '\0';
        hear_line(run, srun, line);
    }
    output->length = (size_t)(last - line);
    memmove(output->data, line, output->length);
}

/* False if the deadline has passed. */
static bool listen_to_steps(struct run *run, double deadline)
{
    struct pollfd polls[] = {{run->look.fd, POLLIN, 0}, {run->links.fd, POLLIN, 0}};
    int ms = clock_poll_ms(deadline);
    poll(polls, COUNT_OF(polls), ms);
    if (polls[0].revents)
        read_srun(run, &run->look);
    if (polls[1].revents)
        read_srun(run, &run->links);
    return ms > 0;
}

static void await_agents(struct run *run)
{
    double start = clock_awake(), deadline;
    start_agents(run);
    do
        deadline = fmin(fmax(start + run->seconds * ROLL_CALL_SHARE,
                             run->last_arrival + run->seconds * QUIET_SHARE),
                        fmin(start + run->seconds * LATE_ROLL_CALL_SHARE,
                             run->started + run->seconds * LAST_SHARE));
    while (run->present < run->nodes.count && run->look.fd >= 0 && listen_to_steps(run, deadline));
}

/* Slurm may refuse the GPUs, as when the job's nodes have different sorts. */
static void call_roll(struct run *run)
{
    await_agents(run);
    if (run->present == 0 && run->look.fd < 0 && !run->without_gpus) {
        run->without_gpus = true;
        await_agents(run);
    }
}

static void drop_absent(struct run *run, struct visit *visit)
{
    struct strlist present = {0};
    for (size_t i = 0; i < run->nodes.count; i++)
        strlist_add(run->agents[i].present ? &present : &visit->silent, run->nodes.items[i]);
    strlist_clear(&run->nodes);
    run->nodes = present;
    visit->waited = clock_awake() - run->started;
}

static void take_agents(const struct run *run, struct visit *visit)
{
    visit->nodes = must_calloc(run->nodes.count + 1, sizeof(*visit->nodes));
    for (size_t i = 0; i < run->nodes.count; i++) {
        const char *text = run->agents[i].json.data;
        json_t *json = run->agents[i].ended && text ? json_loads(text, 0, NULL) : NULL;
        const struct seen_node cut_short = {run->nodes.items[i],
                                            .error = "it answered at first, and did not finish"};
        struct seen_node *node = &visit->nodes[visit->node_count++];
        if (json)
            wire_decode(&seen_node_type, json, node);
        else
            wire_copy(&seen_node_type, &cut_short, node);
        json_decref(json);
    }
}

/* Rates say nothing beside a job that uses the same links. */
static bool concerns_a_running_job(const struct finding *finding)
{
    return finding->severity == SEVERITY_FAULT && !strstr(finding->kind, "_below_floor") &&
           !strstr(finding->kind, "_slow");
}

static void take_links(const struct run *run, struct visit *visit)
{
    json_t *json = json_loadb(run->report.data, run->report.length, JSON_DISABLE_EOF_CHECK, NULL);
    struct report report;
    wire_decode(&report_type, json, &report);
    json_decref(json);
    json_t *all = findings_to_json(&report.findings);
    for (size_t i = report.findings.count; i-- > 0;)
        if (!concerns_a_running_job(report.findings.items[i]))
            json_array_remove(all, i);
    findings_from_json(&visit->links, all);
    json_decref(all);
    visit->links_tested =
        visit->links.count > 0 ||
        (report.check_count > LEVEL_HOST && report.checks[LEVEL_HOST].status != CHECK_SKIPPED);
    if (!visit->links_tested)
        visit->links_error = must_strdup(report.findings.count ? report.findings.items[0]->message
                                         : run->links.fd >= 0  ? "the check did not end in time"
                                                               : run->links.said);
    wire_clear(&report_type, &report);
}

static bool has_link_report(const struct run *run)
{
    return run->links.fd < 0 || (run->report.length > 3 &&
                                 strcmp(run->report.data + run->report.length - 3, "\n}\n") == 0);
}

static void examine(struct run *run, struct visit *visit)
{
    if (run->present < run->nodes.count) {
        drop_absent(run, visit);
        call_roll(run);
    }
    if (run->nodes.count > 1)
        start_links(run);
    while (((run->look.fd >= 0 && run->ended < run->nodes.count) || !has_link_report(run)) &&
           listen_to_steps(run, run->started + run->seconds * LAST_SHARE))
        continue;
    take_agents(run, visit);
    visit->without_gpus = run->without_gpus;
    if (run->nodes.count > 1)
        take_links(run, visit);
}

int visit_step(const struct target *target, double started, double seconds, bool ras,
               struct visit *visit)
{
    struct run run = {target, started, seconds, ras, .look.fd = -1, .links.fd = -1};
    for (size_t i = 0; i < target->nodes.count; i++)
        if (!strlist_has(&target->down, target->nodes.items[i]))
            strlist_add(&run.nodes, target->nodes.items[i]);
    if (run.nodes.count == 0)
        return 0;
    call_roll(&run);
    int status = 0;
    if (run.present > 0)
        examine(&run, visit);
    else if (run.nodes.count == 1 && run.look.fd >= 0 && !strstr(run.look.said, "error: "))
        drop_absent(&run, visit);
    else
        status = doctor_refuse("cannot start a step in job %s: %s", target->job,
                               *run.look.said ? run.look.said
                                              : "no node answered in time; try a longer --timeout");
    stop_agents(&run);
    stop_srun(&run.links);
    free(run.report.data);
    strlist_clear(&run.nodes);
    return status;
}

void visit_clear(struct visit *visit)
{
    for (size_t i = 0; i < visit->node_count; i++)
        wire_clear(&seen_node_type, &visit->nodes[i]);
    free(visit->nodes);
    strlist_clear(&visit->silent);
    findings_clear(&visit->links);
    free(visit->links_error);
}

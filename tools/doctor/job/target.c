/* target.c - the running step that the user means, as Slurm's controller knows it. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/slurm/controller.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/target.h"

#include <ctype.h>
#include <pwd.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int check_job(const struct job_record *job)
{
    const char *name = job->name, *state = job->state;
    if (job->user != getuid()) {
        const struct passwd *owner = getpwuid((uid_t)job->user);
        return doctor_refuse("job %s belongs to %s, and only its owner can look into it%s", name,
                             owner ? owner->pw_name : "another user",
                             getuid() ? "" : "; use sudo -u");
    }
    if (strcmp(state, "PENDING") == 0 || strcmp(state, "CONFIGURING") == 0)
        return doctor_refuse("job %s has not started (%s); squeue -j %s shows why", name, state,
                             name);
    if (strcmp(state, "SUSPENDED") == 0 || strcmp(state, "STOPPED") == 0)
        return doctor_refuse("job %s stands still because Slurm has it %s; it goes on when it is "
                             "resumed",
                             name, state);
    if (strcmp(state, "RUNNING") != 0)
        return doctor_refuse("job %s is no longer running (%s); see its output, or sacct -j %s",
                             name, state, name);
    return 0;
}

/* NULL, after a refusal, unless `name` stands for exactly one of the jobs that were found. */
static const struct job_record *choose_job(const char *name, const struct records *found)
{
    bool plain = !strpbrk(name, "_+");
    bool array_waits = false; /* one record stands for all of its tasks that are pending */
    for (size_t i = 0; i < found->job_count; i++) {
        if (strcmp(found->jobs[i].name, name) == 0 || (plain && found->job_count == 1))
            return &found->jobs[i];
        array_waits |= strchr(found->jobs[i].name, '[') != NULL;
    }
    if (*found->error)
        doctor_refuse("cannot find job %s, which may have ended: %s", name, found->error);
    else if (plain && found->job_count > 1)
        doctor_refuse("%s stands for several jobs; name one, such as %s", name,
                      found->jobs[found->job_count - 1].name);
    else if (array_waits)
        doctor_refuse("job %s has not started (PENDING); squeue -j %s shows why", name, name);
    else
        doctor_refuse("there is no job %s; squeue --me lists yours", name);
    return NULL;
}

/* Takes the step if it is a better guess than the target's. A batch script is the last resort, for
 * a program that is started without srun. */
static void consider_step(const char *job, const struct step_record *step, struct target *target)
{
    struct strlist nodes = {0};
    hostlist_expand(step->nodes, &nodes);
    bool numbered = isdigit((unsigned char)*step->id);
    if (numbered)
        strlist_addf(&target->steps, "%s.%s", job, step->id);
    bool larger = nodes.count > target->nodes.count ||
                  (nodes.count == target->nodes.count && step->tasks >= target->tasks);
    if (!*target->step || (numbered && larger)) {
        snprintf(target->step, sizeof(target->step), "%s", step->id);
        snprintf(target->name, sizeof(target->name), "%s", step->name);
        target->tasks = step->tasks;
        strlist_clear(&target->nodes);
        strlist_add_all(&target->nodes, &nodes);
    }
    strlist_clear(&nodes);
}

static int find_step(const char *job, const char *wanted, double deadline, struct target *target)
{
    struct records found = controller_ask(deadline - clock_awake(), "steps", target->job, NULL);
    for (size_t i = 0; i < found.step_count; i++) {
        const struct step_record *step = &found.steps[i];
        bool is_users = !step_is_ours(step) && strcmp(step->id, "extern") != 0;
        if (is_users && (!wanted || strcmp(wanted, step->id) == 0))
            consider_step(job, step, target);
    }
    int status = 0;
    if (*found.error)
        status = doctor_refuse("cannot list the steps of job %s: %s", job, found.error);
    else if (!*target->step && wanted)
        status = doctor_refuse("job %s has no running step %s; squeue --steps -j %s lists them",
                               job, wanted, job);
    else if (!*target->step)
        status = doctor_refuse("job %s has its nodes, but no step is running in it", job);
    records_clear(&found);
    return status;
}

/* Under --no-kill a job goes on without a failed node, which its steps still list. A step of ours
 * would wait for a node that is not responding. */
static void find_down_nodes(const char *job_nodes, double deadline, struct target *target)
{
    struct strlist held = {0}, dead = {0};
    hostlist_expand(job_nodes, &held);
    struct records found = controller_ask(deadline - clock_awake(), "nodes", job_nodes, NULL);
    for (size_t i = 0; i < found.node_count; i++)
        if (!found.nodes[i].responds)
            strlist_add(&dead, found.nodes[i].name);
    for (size_t i = 0; i < target->nodes.count; i++) {
        const char *node = target->nodes.items[i];
        if (!strlist_has(&held, node) || strlist_has(&dead, node))
            strlist_add(&target->down, node);
    }
    records_clear(&found);
    strlist_clear(&held);
    strlist_clear(&dead);
}

static bool is_well_formed(const char *wanted)
{
    regex_t form;
    regcomp(&form, "^[1-9][0-9]{0,8}([_+][0-9]{1,8})?(\\.(0|[1-9][0-9]{0,8}|batch|interactive))?$",
            REG_EXTENDED | REG_NOSUB);
    bool matches = regexec(&form, wanted, 0, NULL, 0) == 0;
    regfree(&form);
    return matches;
}

int target_find(const char *wanted, double deadline, struct target *target)
{
    *target = (struct target){0};
    if (!is_well_formed(wanted))
        return doctor_refuse("'%s' is no job or step; write it as in 123, 123.0 or 123_4", wanted);
    char *name = must_strdup(wanted), *step = name;
    strsep(&step, ".");
    struct records found = controller_ask(deadline - clock_awake(), "job", name, NULL);
    const struct job_record *job = choose_job(name, &found);
    int status = job ? check_job(job) : STATUS_REFUSED;
    if (status == 0) {
        snprintf(target->job, sizeof(target->job), "%ld", job->id);
        target->leader = job->het_leader ? job->het_leader : job->id;
        target->het_group = job->het_leader ? job->het_group : -1;
        target->gpus = job->gpus;
        status = find_step(job->name, step, deadline, target);
    }
    if (status == 0)
        find_down_nodes(job->nodes, deadline, target);
    records_clear(&found);
    free(name);
    return status;
}

void target_clear(struct target *target)
{
    strlist_clear(&target->nodes);
    strlist_clear(&target->down);
    strlist_clear(&target->steps);
}

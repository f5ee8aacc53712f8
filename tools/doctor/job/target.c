/* target.c - the running step that the user means, as Slurm's controller knows it. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "tools/doctor/capture.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/target.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each line has a mark, since warnings come on the same stream, and ends with what may be empty. */
#define MARK "row "
static const char job_format[] = "--format=" MARK "%i %A %U %u %T %N";
static const char step_format[] = "--format=" MARK "%i %A %N %j";
static const char node_format[] = "--format=" MARK "%N";
enum { JOB_NAME, JOB_NUMBER, JOB_UID, JOB_USER, JOB_STATE, JOB_NODES };
enum { STEP_ID, STEP_TASKS, STEP_NODES, STEP_NAME };

/* Appends the marked lines. Returns NULL, or as a new string why the command failed. */
static char *query(const char *const *argv, double deadline, struct strlist *rows)
{
    struct strlist lines = {0};
    struct capture capture = capture_named(argv, deadline - clock_awake());
    char *error = capture.status ? capture_last_line(&capture) : NULL;
    strlist_split(&lines, capture.output, "\n");
    for (size_t i = 0; i < lines.count; i++)
        if (text_after(lines.items[i], MARK))
            strlist_add(rows, lines.items[i] + strlen(MARK));
    strlist_clear(&lines);
    free(capture.output);
    return error;
}

/* Has at least `count` items; the missing ones are empty. */
static struct strlist split_row(const char *row, size_t count)
{
    struct strlist fields = {0};
    strlist_split(&fields, row, " ");
    while (fields.count < count)
        strlist_add(&fields, "");
    return fields;
}

static int check_job(char *const *job)
{
    const char *name = job[JOB_NAME], *state = job[JOB_STATE];
    if (strtoul(job[JOB_UID], NULL, 10) != getuid())
        return doctor_refuse("job %s belongs to %s, and only its owner can look into it%s", name,
                             job[JOB_USER], getuid() ? "" : "; use sudo -u");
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

/* The caller clears `job`, which gets the fields of job_format. */
static int find_job(const char *name, double deadline, struct strlist *job)
{
    struct strlist rows = {0};
    char *error = query((const char *[]){"squeue", "--noheader", "--all", "--states=all", "--jobs",
                                         name, job_format, NULL},
                        deadline, &rows);
    /* One component of a heterogeneous job brings up them all. */
    const char *last = rows.count ? rows.items[rows.count - 1] : "";
    const char *row = rows.count == 1 ? last : "";
    for (size_t i = 0; i < rows.count; i++)
        if (text_after(rows.items[i], name) && rows.items[i][strlen(name)] == ' ')
            row = rows.items[i];
    *job = split_row(row, JOB_NODES + 1);
    int status;
    if (error)
        status = doctor_refuse("cannot find job %s, which may have ended: %s", name, error);
    else if (rows.count == 0)
        status = doctor_refuse("there is no job %s; squeue --me lists yours", name);
    else if (!*row)
        status = doctor_refuse("%s stands for several jobs; name one, such as %.*s", name,
                               (int)strcspn(last, " "), last);
    else
        status = check_job(job->items);
    strlist_clear(&rows);
    free(error);
    return status;
}

/* Takes the step if it is the wanted one, or a better guess than the target's. A batch script is
 * the last resort, for a program that is started without srun. */
static void consider_step(char *const *fields, const char *wanted, struct target *target)
{
    struct target step = {.tasks = strtol(fields[STEP_TASKS], NULL, 10)};
    const char *id = strchr(fields[STEP_ID], '.') ? strchr(fields[STEP_ID], '.') + 1 : "";
    snprintf(step.step, sizeof(step.step), "%.*s", (int)strcspn(id, "+"), id);
    bool numbered = *id >= '0' && *id <= '9';
    if (strcmp(fields[STEP_NAME], OWN_STEP_NAME) == 0 || strcmp(id, "extern") == 0 ||
        (wanted && strcmp(wanted, step.step) != 0) ||
        !hostlist_expand(fields[STEP_NODES], &step.nodes)) {
        strlist_clear(&step.nodes);
        return;
    }
    if (numbered)
        strlist_add(&target->steps, fields[STEP_ID]);
    bool larger = step.nodes.count != target->nodes.count ? step.nodes.count > target->nodes.count
                                                          : step.tasks >= target->tasks;
    if (!*target->step || (numbered && larger)) {
        memcpy(target->step, step.step, sizeof(step.step));
        snprintf(target->name, sizeof(target->name), "%s", fields[STEP_NAME]);
        text_make_printable(target->name);
        target->tasks = step.tasks;
        strlist_clear(&target->nodes);
        strlist_add_all(&target->nodes, &step.nodes);
    }
    strlist_clear(&step.nodes);
}

static int find_step(const char *job, const char *wanted, double deadline, struct target *target)
{
    struct strlist rows = {0};
    char *error = query((const char *[]){"squeue", "--noheader", "--all", "--steps", "--jobs", job,
                                         step_format, NULL},
                        deadline, &rows);
    for (size_t i = 0; i < rows.count; i++) {
        struct strlist fields = split_row(rows.items[i], STEP_NAME + 1);
        consider_step(fields.items, wanted, target);
        strlist_clear(&fields);
    }
    int status = 0;
    if (error)
        status = doctor_refuse("cannot list the steps of job %s: %s", job, error);
    else if (!*target->step && wanted)
        status = doctor_refuse("job %s has no running step %s; squeue --steps -j %s lists them",
                               job, wanted, job);
    else if (!*target->step)
        status = doctor_refuse("job %s has its nodes, but no step is running in it", job);
    strlist_clear(&rows);
    free(error);
    return status;
}

/* Under --no-kill a job goes on without a failed node, which its steps still list. A step of ours
 * would wait for a node that is not responding. */
static void find_down_nodes(const char *job_nodes, double deadline, struct target *target)
{
    struct strlist held = {0}, dead = {0};
    hostlist_expand(job_nodes, &held);
    free(query((const char *[]){"sinfo", "--noheader", "--all", "--Node", "--dead", "--nodes",
                                job_nodes, node_format, NULL},
               deadline, &dead));
    for (size_t i = 0; i < target->nodes.count; i++) {
        const char *node = target->nodes.items[i];
        if (!strlist_has(&held, node) || strlist_has(&dead, node))
            strlist_add(&target->down, node);
    }
    strlist_clear(&held);
    strlist_clear(&dead);
}

/* From lines such as "Nodes=n[1-2] CPU_IDs=0-7 Mem=0 GRES=gpu:a100:4(IDX:0-3),nic:1(IDX:0)". */
static long count_gpus(const char *job, double deadline)
{
    struct capture record =
        capture_named((const char *[]){"scontrol", "--details", "show", "job", job, NULL},
                      deadline - clock_awake());
    long fewest = -1;
    for (const char *at = record.output; (at = strstr(at, "\n     Nodes=")); at++) {
        const char *gpu = strstr(at, "gpu:"), *end = strchrnul(at + 1, '\n');
        const char *count = gpu && gpu < end ? memrchr(gpu, ':', strcspn(gpu, "(,\n")) : NULL;
        long gpus = count ? strtol(count + 1, NULL, 10) : 0;
        fewest = fewest < 0 || gpus < fewest ? gpus : fewest;
    }
    free(record.output);
    return fewest > 0 ? fewest : 0;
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
    struct strlist job;
    char *name = must_strdup(wanted), *step = name;
    strsep(&step, ".");
    int status = find_job(name, deadline, &job);
    snprintf(target->job, sizeof(target->job), "%s", job.items[JOB_NUMBER]);
    const char *component = strchr(job.items[JOB_NAME], '+');
    target->leader = strtol(component ? job.items[JOB_NAME] : target->job, NULL, 10);
    target->het_group = component ? strtol(component + 1, NULL, 10) : -1;
    if (status ==
        0) /* squeue tells an array's tasks apart only by name, and components by number */
        status = find_step(component ? target->job : job.items[JOB_NAME], step, deadline, target);
    if (status == 0) {
        target->gpus = count_gpus(job.items[JOB_NAME], deadline);
        find_down_nodes(job.items[JOB_NODES], deadline, target);
    }
    strlist_clear(&job);
    free(name);
    return status;
}

void target_clear(struct target *target)
{
    strlist_clear(&target->nodes);
    strlist_clear(&target->down);
    strlist_clear(&target->steps);
}

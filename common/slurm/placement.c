/* placement.c - could a job like this one start, if it left some nodes out?
 *
 * Only Slurm knows what features, GRES and reservations mean, so sbatch --test-only is asked. It
 * submits nothing. A site may turn it down for reasons of its own, such as a limit on submitted
 * jobs, so a refusal counts only if the job's present exclusions pass. If they do not, the nodes of
 * the partition are counted. */
#include "common/base/hostlist.h"
#include "common/slurm/commands.h"
#include "common/slurm/placement.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *field, *flag;
} plain_flags[] =
    {
        {"Partition", "partition"},
        {"Account", "account"},
        {"QOS", "qos"},
        {"Reservation", "reservation"},
        {"TimeLimit", "time"},
        {"ReqNodeList", "nodelist"},
        {"Features", "constraint"},
        {"CPUs/Task", "cpus-per-task"},
        {"MinCPUsNode", "mincpus"},
        {"MinMemoryNode", "mem"},
        {"MinMemoryCPU", "mem-per-cpu"},
        {"MinTmpDiskNode", "tmp"},
},
  gres_flags[] = {
      {"TresPerNode", "gres"},
      {"TresPerJob", "gpus"},
      {"TresPerTask", "gpus-per-task"},
};

/* A running job's NumNodes is what it got. Slurm 23.02 and later also show the least it asked for.
 */
static long least_nodes(const char *record)
{
    char *asked = slurm_field(record, "ReqTRES");
    const char *nodes = strstr(asked, ",node=");
    long count =
        nodes ? strtol(nodes + strlen(",node="), NULL, 10) : slurm_number(record, "NumNodes");
    free(asked);
    return count;
}

/* Releases write gres:gpu:a100:4, gres/gpu:a100:4 or gres/gpu:a100=4. Only --gres takes the name.
 */
static void add_gres(const char *list, const char *flag, struct strlist *flags)
{
    struct strlist entries = {0}, values = {0};
    strlist_split(&entries, list, ",");
    for (size_t i = 0; i < entries.count; i++) {
        for (char *sign; (sign = strpbrk(entries.items[i], "/="));)
            *sign = ':';
        const char *value =
            text_after(entries.items[i], strcmp(flag, "gres") == 0 ? "gres:" : "gres:gpu:");
        if (value)
            strlist_add(&values, value);
    }
    char *joined = strlist_join(&values, ",");
    if (*joined)
        strlist_addf(flags, "--%s=%s", flag, joined);
    free(joined);
    strlist_clear(&entries);
    strlist_clear(&values);
}

void placement_flags(const char *job_record, struct strlist *flags)
{
    long per_node = slurm_number(job_record, "TasksPerNode");
    strlist_addf(flags, "--nodes=%ld-%ld", least_nodes(job_record),
                 slurm_number(job_record, "NumNodes"));
    strlist_addf(flags, "--ntasks%s=%ld", per_node ? "-per-node" : "",
                 per_node ? per_node : slurm_number(job_record, "NumTasks"));
    for (size_t i = 0; i < COUNT_OF(plain_flags); i++) {
        char *value = slurm_field(job_record, plain_flags[i].field);
        if (*value && strcmp(value, "0") != 0)
            strlist_addf(flags, "--%s=%s", plain_flags[i].flag, value);
        free(value);
    }
    for (size_t i = 0; i < COUNT_OF(gres_flags); i++) {
        char *value = slurm_field(job_record, gres_flags[i].field);
        add_gres(value, gres_flags[i].flag, flags);
        free(value);
    }
}

static bool slurm_would_start(const struct task *task, const char *record, const char *exclusions)
{
    struct strlist words = {0};
    strlist_split(&words, "sbatch --test-only --wrap=true", " ");
    placement_flags(record, &words);
    if (*exclusions)
        strlist_addf(&words, "--exclude=%s", exclusions);
    char *output = slurm_query(task, (const char *const *)words.items);
    bool would = output != NULL;
    free(output);
    strlist_clear(&words);
    return would;
}

/* True also if sinfo does not answer. */
static bool partition_has_enough(const struct task *task, const char *record,
                                 const char *exclusions)
{
    char *partition = slurm_field(record, "Partition");
    char *names =
        slurm_query(task, (const char *const[]){"sinfo", "--noheader", "--Node", "--format=%N",
                                                "--partition", partition, NULL});
    struct strlist nodes = {0}, excluded = {0};
    strlist_split(&nodes, names, "\n");
    hostlist_expand(exclusions, &excluded);
    long left = 0;
    for (size_t i = 0; i < nodes.count; i++)
        left += !strlist_has(&excluded, nodes.items[i]);
    bool enough = nodes.count == 0 || left >= least_nodes(record);
    strlist_clear(&nodes);
    strlist_clear(&excluded);
    free(names);
    free(partition);
    return enough;
}

char *placement_objection(const struct task *task, const char *job_record, const char *exclusions)
{
    if (slurm_would_start(task, job_record, exclusions))
        return NULL;
    char *present = slurm_field(job_record, "ExcNodeList"), *objection = NULL;
    char *partition = slurm_field(job_record, "Partition");
    if (slurm_would_start(task, job_record, present) ||
        !partition_has_enough(task, job_record, exclusions))
        objection = must_format("it could not start again: without %s, partition %s has too few "
                                "nodes with what it asks for",
                                exclusions, partition);
    free(partition);
    free(present);
    return objection;
}

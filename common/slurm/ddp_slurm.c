/* ddp_slurm.c - ddp-slurm JOB: print what slurmctld says of a job, for slurm_field() to read.
 *
 * scontrol prints a job's name, comment and paths as they are, so a user's text there can pass for
 * a field. Here every field is always present, and no value holds a blank. The comment does, and
 * comes last, on a line of its own.
 *
 * It is a program because libslurm's calls can block, and end their process on some errors. */
#include "common/base/status.h"
#include "common/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>

static void print_text(const char *name, const char *value)
{
    printf(" %s=", name);
    for (; value && *value; value++)
        putchar(isgraph((unsigned char)*value) ? *value : '?');
}

/* Slurm's marks for "not set" and "unlimited" start at `unset`, and read as 0. */
static void print_number(const char *name, uint64_t value, uint64_t unset)
{
    printf(" %s=%" PRIu64, name, value < unset ? value : 0);
}

static void print_state(const slurm_job_info_t *job)
{
    uint32_t flags = JOB_COMPLETING | JOB_CONFIGURING | JOB_REQUEUE | JOB_STOPPED;
    bool running = (job->job_state & JOB_STATE_BASE) == JOB_RUNNING && !(job->job_state & flags);
    print_number("JobId", job->job_id, NO_VAL);
    print_number("Running", running && job->preempt_time == 0, NO_VAL);
    print_number("BatchFlag", job->batch_flag, NO_VAL16);
    print_number("Requeue", job->requeue, NO_VAL16);
    print_number("Restarts", job->restart_cnt, NO_VAL16);
    print_number("HetJobId", job->het_job_id, NO_VAL);
    print_text("NodeList", job->nodes);
}

static void print_request(const slurm_job_info_t *job)
{
    bool per_cpu = job->pn_min_memory & MEM_PER_CPU;
    uint64_t memory = job->pn_min_memory & ~MEM_PER_CPU;
    print_text("Partition", job->partition);
    print_text("Account", job->account);
    print_text("QOS", job->qos);
    print_text("Reservation", job->resv_name);
    print_text("ReqNodeList", job->req_nodes);
    print_text("ExcNodeList", job->exc_nodes);
    print_text("Features", job->features);
    print_text("ReqTRES", job->tres_req_str);
    print_text("TresPerNode", job->tres_per_node);
    print_text("TresPerJob", job->tres_per_job);
    print_text("TresPerTask", job->tres_per_task);
    print_number("TimeLimit", job->time_limit, NO_VAL);
    print_number("NumNodes", job->num_nodes, NO_VAL);
    print_number("NumTasks", job->num_tasks, NO_VAL);
    print_number("TasksPerNode", job->ntasks_per_node, NO_VAL16);
    print_number("CPUs/Task", job->cpus_per_task, NO_VAL16);
    print_number("MinCPUsNode", job->pn_min_cpus, NO_VAL16);
    print_number("MinMemoryCPU", per_cpu ? memory : 0, NO_VAL);
    print_number("MinMemoryNode", per_cpu ? 0 : memory, NO_VAL);
    print_number("MinTmpDiskNode", job->pn_min_tmp_disk, NO_VAL);
}

static int load_job(job_info_msg_t **jobs, uint32_t number)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;
    id.job_id = number;
    return slurm_load_job(jobs, id, SHOW_ALL);
#else
    return slurm_load_job(jobs, number, SHOW_ALL);
#endif
}

int main(int argc, char **argv)
{
    long number;
    job_info_msg_t *jobs = NULL;
    if (argc != 2 || !text_to_long(argv[1], 1, NO_VAL - 1, &number)) {
        fputs("ddp-slurm is a part of spank-ddp, not to be run by hand\n", stderr);
        return STATUS_REFUSED;
    }
    slurm_init(NULL);
    if (load_job(&jobs, (uint32_t)number) != SLURM_SUCCESS) {
        slurm_perror("ddp-slurm");
        return EXIT_FAILURE;
    }
    /* The number of an array or a heterogeneous job brings up all its parts. */
    int status = EXIT_FAILURE;
    for (uint32_t i = 0; i < jobs->record_count; i++) {
        const slurm_job_info_t *job = &jobs->job_array[i];
        if (job->job_id != (uint32_t)number)
            continue;
        print_state(job);
        print_request(job);
        printf("\nComment=%s\n", job->comment ? text_make_printable(job->comment) : "");
        status = EXIT_SUCCESS;
    }
    slurm_free_job_info_msg(jobs);
    return status;
}

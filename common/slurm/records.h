/* records.h - what ddp-slurm tells of jobs, steps and nodes. Lists of nodes are host lists. */
#pragma once

#include "common/wire/wire.h"

struct job_record {
    long id;
    const char *name; /* as squeue shows it: 123, 123_4 or 123+1 */
    const char *state;
    bool runs;        /* and is not being preempted or requeued */
    bool node_failed; /* and that has ended it */
    bool batch, may_requeue;
    long restarts, user;
    long het_leader, het_group; /* the leader is 0 unless the job is heterogeneous */
    const char *nodes;          /* without those that Slurm has given up */
    const char *required, *excluded;
    const char *batch_host, *folder;
    long gpus; /* that it has on every one of its nodes */
};

struct step_record {
    const char *id; /* a number, or "batch", "interactive" or "extern" */
    const char *name, *nodes;
    long tasks;
};

struct node_record {
    const char *name, *host, *address;
    int port; /* slurmd's */
    bool responds;
    bool is_out; /* drained, down or failing */
    long gpus;
};

/* The answer to any question. It has the parts that were asked for. */
struct records {
    const char *error; /* "" if the question was answered */
    bool away;         /* the error is that slurmctld does not answer */
    struct job_record *jobs;
    size_t job_count;
    struct step_record *steps;
    size_t step_count;
    struct node_record *nodes;
    size_t node_count;
    const char
        *objection; /* why the job could not start again, or the node is not drained; or "" */
    const char *gres_types;
};

extern const struct wire_type records_type;

void records_clear(struct records *records);

/* Whether it is one of the steps that we start beside the user's. */
bool step_is_ours(const struct step_record *step);

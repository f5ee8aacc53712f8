/* run.h - the state that the GPU levels share, and their one way of asking the probes. */
#pragma once

#include "checks/gpu/health.h"

/* A node that has GPUs in the step. */
struct run_node {
    const char *name;
    size_t first, count; /* its slots */
    int rdma_up;         /* ports */
    int installed_gpus;  /* in the step or not; 0 if that is unknown */
    int shm_mib;         /* free; -1 if unlimited or unknown */
    bool passed; /* the latest test of this level that it was given, and any that lost a probe */
    char fabric[64]; /* nodes with the same one, other than "", reach each other by NVLink */
    bool nvlink;     /* one of its GPUs is known to have a link up */
};

struct run_probe {
    int rank;
    size_t first, count;          /* its slots */
    struct probe_request request; /* for the next run_ask(), unless its op is OP_NONE */
    struct probe_reply reply;     /* from the last; empty unless the probe answered */
    struct nccl_facts nccl;       /* as it last described its library */
};

struct gpu_run {
    const struct gpu_levels *levels;
    struct run_node *nodes;
    size_t node_count;
    struct run_probe *probes;
    size_t probe_count;
    size_t *probe_of; /* by slot */
    int *ordinals;    /* by slot */
    struct gpu_result no_result;

    struct troubles troubles;
    struct findings *out;
    struct check_result *result; /* of the level at hand */
    bool ended;                  /* a probe or an agent is lost: nothing more can be asked */
    bool helper_lost;
    bool wrong_data;  /* some result has been wrong, which no setting explains */
    bool gpus_hidden; /* some tasks of one node do not see each other's GPUs */

    size_t bytes; /* what every GPU's buffers hold */
    uint64_t seeds_used;
    bool hurried;         /* a wait for NCCL may end early, which is no failure in itself */
    bool patient;         /* trials get the whole timeout */
    double slowest_open;  /* of any GPU, in seconds */
    double slowest_start; /* of any NCCL communicator so far, in seconds */
    size_t trial_bytes;   /* the size at which the step's all-reduce failed */
};

void run_init(struct gpu_run *run, const struct gpu_levels *levels, struct findings *out);
void run_clear(struct gpu_run *run);

/* Its seed is one that no earlier request had, so that stale data is caught. */
struct probe_request run_new_request(struct gpu_run *run, enum probe_op op, size_t bytes);

/* What a request points to is borrowed until run_ask() returns. That may be the last replies. */
void run_request_all(struct gpu_run *run, struct probe_request request);
void run_request_node(struct gpu_run *run, const struct run_node *node,
                      struct probe_request request);

/* Gives one GPU a part in its probe's request. Those that get none sit out. */
void run_request_part(struct gpu_run *run, size_t slot, struct probe_part part);

void run_request_open(struct gpu_run *run, struct run_probe *probe);

/* Sends the requests, and gives each probe `seconds` to answer. False once the run has ended; a
 * probe that crashed or fell silent ends it and is blamed. A probe that was only waiting when
 * another failed has no reply. */
bool run_ask(struct gpu_run *run, double seconds, bool restart, const char *what);

/* Replaces the probes that have an OP_OPEN request. A GPU that then fails to open ends the run. */
bool run_restart(struct gpu_run *run, const char *what);

/* The same for every probe. */
bool run_restart_all(struct gpu_run *run, const char *what);

/* The GPU's entry in its probe's last reply, or an empty one. */
const struct gpu_result *run_result(const struct gpu_run *run, size_t slot);

/* It finished, and its data was right. */
bool run_passed(const struct gpu_run *run, size_t slot);

/* A new string that says how it did not pass. */
NEVER_NULL char *run_failure(const struct gpu_run *run, size_t slot);

/* Marks the level at hand as skipped. The first reason stands. */
void run_skip(struct gpu_run *run, const char *format, ...) PRINTF_LIKE(2, 3);

/* As nccl-tests defines it for an all-reduce, in GB/s. */
double run_busbw(size_t bytes, double seconds, size_t ranks);

/* report.h - the JSON file of --ddp-report. docs/report.md describes each member. */
#pragma once

#include "common/findings/findings.h"

enum { REPORT_SCHEMA = 1 };

enum check_status { CHECK_SKIPPED, CHECK_PASS, CHECK_WARN, CHECK_FAIL, CHECK_REUSED };
extern const char *const check_status_names[];

/* How one level turned out. */
struct check_result {
    enum check_status status;
    double seconds;
    double busbw_gbps; /* GB/s; 0 where none was measured */
    double pair_gbps;  /* the highest min_busbw that the timed pairs of nodes would pass; or 0 */
    char reason[200];  /* why it was skipped */
    const char *name;
};

struct report_node {
    const char *name;
    bool present;
    int gpus;
    double host_gbps;
};

struct report_rank {
    long rank;
    const char *node;
    int local_rank, numa_node; /* -1 if left alone */
    const char *gpu_pci, *visible_devices, *cpus, *nic;
    struct strlist gpus;
};

struct report_software {
    const char *gpu_name, *driver_version, *cuda_version, *nccl_version, *nccl_path;
    const char *health_skipped;
};

enum report_verdict { VERDICT_UNKNOWN, VERDICT_PASS, VERDICT_WARN, VERDICT_FAIL };
extern const char *const report_verdict_names[];
enum report_route { ROUTE_DIRECT, ROUTE_PMIX };
enum report_id_route { ID_NOT_MADE, ID_VIA_CONTROL, ID_VIA_PMIX };

struct report_failure {
    long rank; /* -1 if there is none */
    const char *node;
    char time[32];
    int status, signal;
};

/* What happened after the start. */
struct report_outcome {
    int status; /* -1 until it is known */
    struct report_failure first_failure;
    struct findings findings;
};

#define NO_OUTCOME ((struct report_outcome){.status = -1, .first_failure.rank = -1})

struct report {
    int schema;
    enum report_verdict verdict;
    enum report_route bootstrap;
    long world_size;
    const char *version, *job, *step, *partition;
    char time[32];
    double seconds;
    long uid; /* -1 in a report of an earlier release */
    bool partly_checked;
    long restart, spares_used; /* of this srun, and of its job */
    struct check_result *checks;
    size_t check_count;
    struct findings findings;
    struct report_node *nodes;
    size_t node_count;
    struct report_rank *ranks;
    size_t rank_count;
    struct report_software software;
    size_t gpus_checked;
    enum report_id_route nccl_id_via;
    const char *reused_step;
    struct report_outcome outcome;
};

extern const struct wire_type report_type, report_software_type, report_outcome_type;

/* Fills in the schema, the version, the time, and the verdict that follows from the findings. */
void report_stamp(struct report *report);

/* The time of that many seconds ago, in the report's form. */
void report_time(char text[32], double ago);

/* Replaces the file in one step. Returns 0 or an errno value; ETIMEDOUT after 15 s. */
int report_write(const char *path, const struct report *report);

/* Sets the outcome in that step's report; with NULL it only looks for the report. Returns as
 * report_write() does, and ESRCH if the path holds no such report. */
int report_set_outcome(const char *path, const char *job, const char *step,
                       const struct report_outcome *outcome);

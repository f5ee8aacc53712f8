/* request.h - all that an agent is told about a task, and a supervisor about its step. */
#pragma once

#include "common/base/options.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/launch_mode.h"

enum {
    REQUEST_MAX_BYTES = 8 << 20,
    REQUEST_MAX_NODES = 16384,
    REQUEST_MAX_LOCAL_TASKS = 1024,
    REQUEST_MAX_RANKS = 1 << 20,
};

/* The agent's descriptors beyond stderr; see link.h. */
enum {
    AGENT_INBOX_FD = 3,
    AGENT_LOG_FD,
    AGENT_FIRST_CLAIM_FD,
    AGENT_CLAIMS = 3,
    AGENT_PMIX_HOLDER_FD = AGENT_FIRST_CLAIM_FD + AGENT_CLAIMS,
    AGENT_FDS
};

/* Where a job's steps note a passed check on each node, by user and job. */
#define CHECK_CACHE_PATH_FORMAT "/dev/shm/spank-ddp.%u.%u"

#define CONTAINER_APPTAINER "apptainer"

/* Lists the variables that the plugin set, with their values, for a nested step to recognise. */
#define EXPORTED_VARIABLE "DDP_EXPORTED"

/* The task's place in the step. */
struct request_layout {
    long rank, world_size;
    long node, node_count;
    long pid;                /* of the task, and so of the program, as the host knows it */
    long local_id;           /* 0 leads its node; rank 0 must be an agent */
    const char *local_ranks; /* the node's ranks by local id, as "2,3" */
    const char *node_name;
    const char *node_list; /* all nodes in order, as a host list */
    bool heterogeneous;    /* so `node_list` is sorted by name, and not in order */
};

/* How the agents find each other. */
struct request_rendezvous {
    const char *secret;           /* the step's key */
    const char *coordinator_host; /* where rank 0 is; "" if that can be any node of the list */
    long coordinator_port;        /* rank 0's control port; 0 to derive it from the key */
    bool use_pmix;
    const char *supervisor_host;
    long supervisor_port;    /* 0 if srun has started none */
    const char *alarm_token; /* see supervisor.h */
};

/* What the step holds on this node. */
struct request_grant {
    long node_cpus;
    const char *cpus;       /* the task's own, as "0-3,8"; launch_finish() fills it in */
    const char *step_gpus;  /* CUDA_VISIBLE_DEVICES for the whole step on this node, if granted */
    const char *gpu_ids;    /* which of the node's GPUs those are */
    const char *other_gpus; /* as `step_gpus`, but in the variable of another vendor */
    bool free_gpus;         /* nothing grants GPUs here, so those that the driver shows are ours */
    bool fixed_cpus;        /* the user has bound the CPUs */
};

/* Who asked for the check. */
struct request_origin {
    bool batch, utility; /* as in struct launch_mode_input */
    bool by_default;     /* only the site's default=on */
    bool by_ddp_run;     /* its flags differ from srun's, and each node has a terminal of its own */
    bool by_doctor;
    bool only_checks; /* the relauncher has started the step, to check the nodes */
    bool inside_job;  /* srun did not make the allocation itself */
    bool attached;    /* nor did it run in the job's script or shell, as with --jobid */
    /* "" on the host. Else CONTAINER_APPTAINER, or words that tell one container from another. */
    const char *container;
    bool quiet;   /* no line for a healthy step */
    bool watched; /* the agents stay while the program runs */
};

struct request_slurm {
    const char *job, *step;       /* for the report, scontrol and scancel; "" outside Slurm */
    const char *check_cache_path; /* where the job's steps note a passed check; "" for no reuse */
    bool kill_on_bad_exit;
    bool supervisor_ends; /* a failure ends the step through the supervisor, after the grace */
    bool restarts;        /* the step may start again, and this is not its last attempt */
    bool recovers;        /* the relauncher follows a failed check */
    bool any_nodes;       /* the step does not name its nodes, so a spare can serve */
    long wait; /* one more than the seconds from a failure until Slurm ends the step; 0 for never */
    long kill_wait; /* the site's seconds from SIGTERM to SIGKILL */
};

/* From the plugin to the starter. */
struct request_starter {
    const char *version;   /* the plugin's */
    const char *program;   /* the word that the starter took the place of; "" if it was put first */
    const char *agent;     /* its path */
    const char *host_root; /* the device and inode of the host's root folder */
    const char *tap;       /* its path in the task's container; "" on the host */
    long parent_pid;       /* see link.h; 0 if this task did not start the agent */
};

/* A NULL string is sent as "", and none is NULL after request_decode(). */
struct request {
    struct options options;
    struct request_layout layout;
    struct request_rendezvous rendezvous;
    struct request_grant grant;
    struct request_origin origin;
    struct request_slurm slurm;
    struct request_starter starter;
    struct strlist argv, env;
    char *storage; /* behind the strings of a decoded request */
};

/* NAME=VALUE records, each ended by a NUL. */
void request_encode(const struct request *request, struct text *out);

/* False if the bytes are not a whole, consistent request. It then has the records that are known,
 * and must be cleared too. */
bool request_decode(struct request *request, const char *bytes, size_t length);

/* The same, through a file in memory. The first returns -1 on failure. */
int request_to_file(const struct request *request);
bool request_from_file(struct request *request, int fd);

void request_clear(struct request *request);

/* The launch as far as the request shows it, with the layout left at 0. It reads the start of the
 * program, to tell a shell script, and the whole of a batch script. */
struct launch_mode_input request_launch_mode_input(const struct request *request);

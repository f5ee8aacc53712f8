/* request.h - all that the helper is told about its task. */
#pragma once

#include "common/base/options.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/launch/shape.h"

enum {
    REQUEST_MAX_BYTES = 8 << 20,
    REQUEST_MAX_NODES = 16384,
    REQUEST_MAX_LOCAL_TASKS = 1024,
    REQUEST_MAX_RANKS = 1 << 20,
};

/* The helper's descriptors beyond stderr. The claims are unbound Unix sockets whose other copies
 * live as long as the step; the helper binds them to reserve the step's ports. */
enum { HELPER_REQUEST_FD = 3, HELPER_REPLY_FD, HELPER_FIRST_CLAIM_FD, HELPER_CLAIMS = 3 };

/* More sockets whose other copies live as long as the step. One that the step lacks is /dev/null.
 */
enum shared_socket {
    SHARED_PMIX_HOLDER, /* see pmix_glue/holder.h */
    SHARED_WATCH,       /* tells the watcher of each task's exit */
    SHARED_COUNT
};
enum { HELPER_FIRST_SHARED_FD = HELPER_FIRST_CLAIM_FD + HELPER_CLAIMS };
enum { HELPER_PMIX_HOLDER_FD = HELPER_FIRST_SHARED_FD + SHARED_PMIX_HOLDER };

/* The helper's second argument, if it is to serve the node's other tasks too; see helper.h. */
#define HELPER_DOOR "door"

/* Where a job's steps note a passed check on each node, by user and job. */
#define MEMO_PATH_FORMAT "/dev/shm/spank-ddp.%u.%u"

#define CONTAINER_APPTAINER "apptainer"

/* Lists the variables that the plugin set, with their values, for a nested step to recognise. */
#define EXPORTED_VARIABLE "DDP_EXPORTED"

/* The task's place in the step. */
struct request_layout {
    long rank, world_size;
    long node, node_count;
    long pid;                /* of the task, and so of the program, as the host knows it */
    long local_id;           /* 0 leads its node; rank 0 must be a leader */
    const char *local_ranks; /* the node's ranks by local id, as "2,3" */
    const char *node_name;
    const char *node_list; /* all nodes in order, as a host list */
    bool heterogeneous;    /* so `node_list` is sorted by name, and not in order */
};

/* How the helpers find each other. */
struct request_rendezvous {
    const char *secret;    /* the step's key */
    const char *head_host; /* where rank 0 is; "" if that can be any node of the list */
    long head_port;        /* rank 0's control port; 0 to derive it from the key */
    bool use_pmix;
};

/* What the step holds on this node. */
struct request_grant {
    long node_cpus;
    const char *cpus;      /* the task's own, as "0-3,8"; launch_finish() fills it in */
    const char *step_gpus; /* CUDA_VISIBLE_DEVICES for the whole step on this node, if granted */
    const char *gpu_ids;   /* which of the node's GPUs those are */
    bool free_gpus;        /* nothing grants GPUs here, so those that the driver shows are ours */
    bool fixed_cpus;       /* the user has bound the CPUs */
};

/* Who asked for the check. */
struct request_origin {
    bool batch, utility; /* as in struct shape_input */
    bool by_default;     /* only the site's default=on */
    bool by_ddp_run;     /* its flags differ from srun's, and each node has a terminal of its own */
    bool by_doctor;
    bool inside_job; /* srun did not make the allocation itself */
    bool attached;   /* nor did it run in the job's script or shell, as with --jobid */
    /* "" on the host. Else CONTAINER_APPTAINER, or words that tell one container from another. */
    const char *container;
    bool quiet; /* no line for a healthy step */
};

struct request_slurm {
    const char *job, *step; /* for the report, scontrol and scancel; "" outside Slurm */
    const char *memo_path;  /* where the job's steps note a passed check; "" for no reuse */
    bool kill_on_bad_exit;
};

/* A NULL string is sent as "", and none is NULL after request_decode(). */
struct request {
    struct options options;
    struct request_layout layout;
    struct request_rendezvous rendezvous;
    struct request_grant grant;
    struct request_origin origin;
    struct request_slurm slurm;
    struct strlist argv, env;
    char *storage; /* behind the strings of a decoded request */
};

void request_encode(const struct request *request, struct text *out);

/* False if the bytes are not a whole, consistent request. Clear it in either case. */
bool request_decode(struct request *request, const char *bytes, size_t length);

void request_clear(struct request *request);

/* The launch as far as the request shows it, with the layout left at 0. It reads the start of the
 * program, to tell a shell script, and the whole of a batch script. */
struct shape_input request_shape_input(const struct request *request);

/* facts.h - what a probe finds out about its GPUs, its node and its NCCL. It judges none of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What a GPU's driver asks for. */
enum recovery { RECOVERY_NONE, RECOVERY_DRAIN, RECOVERY_RESET, RECOVERY_REBOOT };

/* What is wrong with a GPU's place among the NVLink switches. */
enum fabric_fault {
    FABRIC_SOUND,
    FABRIC_NOT_READY,
    FABRIC_LOW_BANDWIDTH,
    FABRIC_BAD_ROUTE,
    FABRIC_MISCONFIGURED,
    FABRIC_UNHEALTHY, /* for no reason that we know */
};

/* Zero is unknown, or nothing amiss. */
struct gpu_facts {
    const char *name; /* the model */
    bool on_board;    /* no contact address: its NVLinks are soldered */
    bool unread;      /* NVML could not be asked about its health */
    bool mig, lost;
    bool remap_failed, remap_pending;
    bool slowdown, hot; /* slowed by its hardware; slowed by heat */
    const char *fabric; /* GPUs with the same one, other than "", reach each other by NVLink */
    enum fabric_fault fabric_fault;
    enum recovery recovery;
    int ecc_errors; /* uncorrected, since the driver was loaded */
    int nvlinks;    /* those that are up; -1 if unknown */
    int pcie_width, pcie_max_width;
    int total_mib, used_mib; /* before the probe opened it; no use is told if the OS shares it */
    int others, others_mib;  /* compute processes there at that time */
    int other_pid;           /* one of them */
};

struct listed_gpu {
    const char *pci, *uuid, *name;
    struct gpu_facts facts; /* on request */
};

struct gpu_listing {
    struct listed_gpu *gpus; /* in CUDA's order */
    size_t count;
    const char *error; /* why the driver shows none */
    bool foreign;      /* the node's GPUs are another vendor's */
    bool broken;       /* a driver is there, and does not start */
};

enum port_state {
    PORT_DOWN,
    PORT_INACTIVE, /* it has a link, but no subnet manager has brought it up */
    PORT_UP,
};

struct rdma_port {
    const char *name;  /* DEVICE:PORT */
    const char *model; /* of its adapter, with the link layer */
    enum port_state state;
    int gbps; /* Gb/s; 0 if unknown */
};

struct host_facts {
    int shm_mib, memlock_kib; /* free, and allowed; -1 if unlimited or unknown */
    long stack_kib;           /* the limit, if no thread can start under it; otherwise 0 */
    int installed_gpus;       /* in the step or not; 0 if unknown */
    struct rdma_port *ports;
    size_t port_count;
};

struct nccl_facts {
    const char *path, *version; /* "" if none is loaded */
    const char *error;          /* which then says why */
    const char *passed_over;    /* why some library did not load, or "" */
    int index;                  /* its place in the search */
    bool more;                  /* the search has others after it */
    bool scalable;              /* a communicator may have several IDs */
};

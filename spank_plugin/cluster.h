/* cluster.h - the few facts about the cluster that srun needs. */
#pragma once

#include "common/base/options.h"

struct cluster {
    char mpi_default[32];
    bool has_pmix;
    bool lacks_gpu_gres;
    bool kill_on_bad_exit;
    long wait_time, kill_wait;
    struct port_range srun_ports; /* 0-0 if srun may listen anywhere */
};

/* Asks slurmctld, with one call. If it does not answer, everything is "" or false. */
struct cluster cluster_describe(void);

/* node_setup.h - what a node has, for the coordinator to hold the job's variables against. */
#pragma once

#include "common/wire/wire.h"

/* Whatever is not known is empty or 0. */
struct node_setup {
    struct strlist interfaces, addresses; /* parallel, in the kernel's order, with loopback */
    long bound_cpus;                      /* those that Slurm lets any of the tasks use */
    bool one_cpu_set;                     /* all the tasks have the same */
};

extern const struct wire_type node_setup_type;

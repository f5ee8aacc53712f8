/* run.h - all that ddp-run settles before it starts a rank. */
#pragma once

#include "tools/run/arguments.h"
#include "tools/run/slurm.h"

/* This machine's place among all ranks. Its own ranks are consecutive. */
struct world {
    long size, first_rank, local_count;
    long node, node_count;
    bool even; /* all machines have as many ranks */
    char *node_name;
    char *node_list;        /* all machines in order, between commas */
    char *secret;           /* this run's own key */
    char *coordinator_host; /* machine 0's address and port, where there are several machines */
    long coordinator_port;
};

struct run {
    struct arguments arguments;
    struct slurm slurm;
    struct world world;
    bool free_gpus; /* nothing grants GPUs here, so those that the driver shows are ours */
    char *agent;    /* the path of ddp-agent */
};

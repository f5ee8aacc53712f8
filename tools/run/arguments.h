/* arguments.h - ddp-run's command line, and the variables that stand for its options. */
#pragma once

#include "common/base/options.h"
#include "common/base/strlist.h"

struct arguments {
    struct options options;
    const char *check_flag; /* the name of a flag given that bears only on the check, or NULL */
    long ranks;             /* on this machine; 0 for one per GPU */
    long nodes, node_rank;
    char *master_host; /* NULL with one machine */
    long master_port;
    const char *key_file;
    bool label;
    long grace; /* seconds from SIGTERM to SIGKILL */
    struct strlist program;
};

/* Exits after --help or --version, and with a message on a mistake. */
void arguments_read(struct arguments *arguments, int argc, char **argv);

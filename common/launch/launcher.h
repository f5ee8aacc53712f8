/* launcher.h - what torchrun, Accelerate or DeepSpeed is told, in the same terms for all three. */
#pragma once

#include "common/launch/command.h"
#include "common/launch/shell.h"

enum launcher_family { FAMILY_OTHER, FAMILY_TORCHRUN, FAMILY_ACCELERATE, FAMILY_DEEPSPEED };

/* How the copies of a launcher find each other. */
enum meeting {
    MEETING_UNKNOWN,
    MEETING_STATIC, /* each is told its node rank, and rank 0 listens */
    MEETING_C10D,   /* they are numbered as they come; the named host listens */
    MEETING_SSH,    /* there is one copy, which logs in to the other nodes */
};

/* One thing that a launcher is told. */
struct told {
    const char *flag; /* the launcher's own name for it */
    char words[160];  /* as the user wrote it, for messages; "" if the default holds */
    long number;      /* -1 if that is not known, or differs by node */
};

struct launcher {
    enum launcher_family family;
    char name[32];
    enum shell_reach reach;
    bool opaque;         /* it may be told more than could be read */
    bool guessed;        /* read from a script or a file, and not from the task's own words */
    bool own_rendezvous; /* it is told where, or as whom, to meet */
    bool standalone;
    bool own_arguments; /* the program's differ from node to node */
    enum meeting meeting;
    struct told nodes, node_rank, procs; /* procs: the ranks that each copy starts */
    long most_nodes;                     /* above `nodes` if the world is elastic */
    struct told endpoint;                /* its number is the port */
    const char *port_flag;               /* that gives the port */
    char host[256];                      /* may hold the marks of shell_words.h */
};

/* Reads the file at `path`, as the script names it, into a new string; NULL if it cannot. */
typedef char *launcher_read_fn(const struct shell *shell, const char *path);

/* `command` is a launcher, and `shell` has its variables. */
struct launcher launcher_describe(const struct command *command, const struct shell *shell,
                                  launcher_read_fn *read_file);

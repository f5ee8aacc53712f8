/* launcher.h - what torchrun, Accelerate or DeepSpeed is told, in the same terms for all three. */
#pragma once

#include "common/launch/command.h"

enum launcher_family { FAMILY_OTHER, FAMILY_TORCHRUN, FAMILY_ACCELERATE, FAMILY_DEEPSPEED };

/* How the copies of a launcher find each other. */
enum meeting_kind {
    MEETING_UNKNOWN,
    MEETING_STATIC, /* each is told its node rank, and rank 0 listens */
    MEETING_C10D,   /* they are numbered as they come; the named host listens */
    MEETING_SSH,    /* there is one copy, which logs in to the other nodes */
};

/* One thing that a launcher is told. */
struct launcher_option {
    const char *flag; /* the launcher's own name for it */
    char words[160];  /* as the user wrote it, for messages; "" if the default holds */
    long number;      /* -1 if that is not known, or differs by node */
};

struct launcher {
    enum launcher_family family;
    char name[32];
    bool opaque;         /* a variable stands among its flags, as in a script's text */
    bool from_file;      /* some of this is from a configuration or host file */
    bool own_rendezvous; /* it is told where, or as whom, to meet */
    bool standalone;
    enum meeting_kind meeting;
    struct launcher_option nodes, node_rank, procs; /* procs: the ranks that each copy starts */
    long most_nodes;                                /* above `nodes` if the world is elastic */
    struct launcher_option endpoint;                /* its number is the port */
    const char *port_flag;                          /* that gives the port */
    char host[256];                                 /* "" if it is not known */
    bool meets_alone;                  /* each copy looks for the others on its own node */
    long arguments;                    /* a hash of the program's */
    bool place_varies, arguments_vary; /* from copy to copy */
};

/* Whether a flag says so, and not a default or a PET_ variable. */
static inline bool launcher_is_told(const struct launcher_option *told)
{
    return *told->words == '-';
}

/* `command` is a launcher, with the variables `env`. Its files are read as the process
 * "/proc/PID" sees them; with "", as this one does. */
struct launcher launcher_describe(const struct command *command, char *const *env,
                                  const char *process);

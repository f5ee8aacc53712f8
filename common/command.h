/* command.h - recognise launchers in a task's command line and in a batch script. */
#ifndef DDP_COMMON_COMMAND_H
#define DDP_COMMON_COMMAND_H

#include <stdbool.h>

enum command_kind {
    COMMAND_PROGRAM,
    COMMAND_SHELL,
    COMMAND_TORCHRUN,
    COMMAND_LAUNCHER, /* any other program that starts a node's ranks itself */
    COMMAND_MPI_DAEMON,
};

struct command {
    enum command_kind kind;
    char name[32];       /* the launcher's */
    bool own_rendezvous; /* torchrun is told where, or as whom, to meet */
    bool standalone;
    long nodes; /* torchrun's --nnodes; 0 if it is absent */
    long procs; /* ranks that each copy of the launcher starts; 0 if that is not known */
};

/* Looks through wrappers such as env, `uv run`, `python -m` and a simple `sh -c`. */
struct command command_classify(char *const *argv);

bool command_is_launcher(const struct command *command);

/* Whether the first line of a file makes it a shell script. */
bool command_is_shell_script(const char *head);

enum script_kind {
    SCRIPT_PLAIN,   /* runs in the batch step alone */
    SCRIPT_DDP_RUN, /* likewise, through ddp-run, which checks the node itself */
    SCRIPT_STEPS,   /* reaches the job's other tasks, as with srun or mpirun */
};

enum script_kind command_scan_script(const char *script);

#endif

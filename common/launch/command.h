/* command.h - recognise launchers in a task's command line and in a batch script. */
#pragma once

#include <stdbool.h>

enum command_kind {
    COMMAND_PROGRAM,
    COMMAND_SHELL,
    COMMAND_TORCHRUN,
    COMMAND_LAUNCHER, /* any other program that starts a node's ranks itself */
    COMMAND_MPI_DAEMON,
};

enum command_purpose {
    PURPOSE_WORK,    /* anything that is not known to be one of the others */
    PURPOSE_DISPLAY, /* shows something and computes nothing, as hostname does */
    PURPOSE_CHORE,   /* stages or removes files, as tar does */
};

struct command {
    enum command_kind kind;
    enum command_purpose purpose;
    bool python;
    char name[32];     /* the launcher's */
    char *const *argv; /* from the program's own word on, or Python's script; NULL if not found */
};

/* Looks through wrappers such as env, `uv run` and `python -m`. */
struct command command_unwrap(char *const *argv);

/* Also finds a launcher in a simple `sh -c`; `argv` is then the shell's. */
struct command command_classify(char *const *argv);

/* `set` has a space before and after each of its words. */
bool word_among(const char *word, const char *set);

bool command_is_launcher(const struct command *command);

/* Whether it is sure to be a utility that soon ends, or an `sh -c` of nothing else. */
bool command_is_brief(const struct command *command);

/* Whether the first line of a file makes it a shell script. */
bool command_is_shell_script(const char *head);

enum script_kind {
    SCRIPT_PLAIN,         /* runs in the batch step alone */
    SCRIPT_UTILITY_STEPS, /* likewise, after it has used srun for utilities only */
    SCRIPT_DDP_RUN, /* in the batch step alone, through ddp-run, which checks the node itself */
    SCRIPT_STEPS,   /* reaches the job's other tasks, as with srun or mpirun */
};

enum script_kind command_scan_script(const char *script);

/* shell.h - the commands that a shell script will run, as far as reading it can tell. */
#pragma once

#include "common/launch/shell_words.h"

/* Whether a command is run. A later value is the less certain. */
enum shell_reach {
    REACH_ALWAYS,
    REACH_MAYBE,      /* under a condition, in a loop or in a function */
    REACH_SOME_NODES, /* under a condition in which nodes can differ */
};

typedef void shell_visit_fn(void *context, struct shell *shell, char *const *argv,
                            enum shell_reach reach);

/* Calls `visit` for each simple command, in order, and keeps track of the variables. */
void shell_read(struct shell *shell, const char *script, enum shell_reach reach,
                shell_visit_fn *visit, void *context);

/* Applies NAME=VALUE as a script's own assignment. */
void shell_assign(struct shell *shell, const char *assignment);

/* Sets $1 and the rest. */
void shell_set_arguments(struct shell *shell, char *const *arguments);

/* After code that could not be read: any variable may have changed, except Slurm's. */
void shell_forget(struct shell *shell);

void shell_clear(struct shell *shell);

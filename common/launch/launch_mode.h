/* launch_mode.h - which variables a step gets, by the shape of its launch. */
#pragma once

#include "common/base/options.h"
#include "common/launch/command.h"

enum variable_group {
    VARS_MASTER = 1, /* MASTER_ADDR and MASTER_PORT */
    VARS_NODE = 2,   /* the rest of BASE */
    VARS_RANKS = 4,
    VARS_PET = 8,
    VARS_DEVICES = 16, /* that part of NODE which chooses interfaces and orders GPUs */
    VARS_BINDING = 32, /* that part of RANKS which gives a task its GPU and CPUs */
    VARS_BASE = VARS_MASTER | VARS_NODE,
    VARS_BOUND = VARS_RANKS | VARS_BINDING, /* either binds the tasks */
};

struct launch_mode_input {
    struct command command;
    enum env_mode mode;
    bool interactive; /* --pty, or salloc's shell */
    bool batch;
    enum script_kind script;
    bool utility;           /* one task, in a larger job that alone asked for --ddp=on */
    bool holds_gpus, brief; /* such a task is checked if it holds GPUs and is not brief */
    bool submitit;
    bool checks_only;
    bool compiled;      /* a program that is neither a script, nor Python, nor a utility */
    bool bare_torchrun; /* see program_is_bare_torchrun() */
    long nodes;
    long most_tasks, most_gpus; /* on any one node */
};

struct launch_mode {
    unsigned groups;
    bool check;      /* false also means no output */
    const char *why; /* for --ddp-explain */
};

/* A pure function. Whether it checks, and whether it sets anything at all, does not depend on
 * `bare_torchrun`, `nodes`, `most_tasks` or `most_gpus`, so those may be 0 where they are not yet
 * known. */
struct launch_mode launch_mode_decide(const struct launch_mode_input *input);

/* Whether there is nothing to do for the step. */
bool launch_mode_is_exempt(struct launch_mode launch_mode);

/* program.h - what a task's command will do, from its words and the scripts that it names. */
#pragma once

#include "common/launch/launcher.h"

struct program {
    struct launcher *launchers; /* in the order of the script */
    size_t launcher_count;
    bool chores_only;             /* a script that stages files, and computes nothing */
    bool jax, torch, has_workers; /* as its Python shows; workers are a data loader's */
    bool spreads;                 /* one process of it seems able to use several GPUs */
    bool minds_proxy;
    bool sets_up;           /* it may change its variables after the check, as any script may */
    const char *runtime;    /* a container runtime that it starts, or NULL */
    struct strlist changed; /* the variables that its scripts set or unset */
};

/* Reads a few files, and runs nothing. `env` is the task's before ours are added. */
struct program program_read(char *const *argv, char *const *env, long nodes);

void program_clear(struct program *program);

/* Whether all nodes run torchrun, and nothing else that reads PET variables, and those would
 * complete its flags. They hang a launcher that is told to form some other world. */
bool program_is_bare_torchrun(const struct program *program, long nodes);

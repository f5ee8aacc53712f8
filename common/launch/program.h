/* program.h - what the text of a task's command and scripts suggests.
 *
 * This is a scan for words, and no reader of any language. So nothing is refused on its account:
 * that takes the task's own arguments, or a process that really runs. */
#pragma once

#include "common/base/strlist.h"

struct program {
    int launchers; /* how many commands seem to start one */
    /* All nodes run torchrun and no other launcher, and PET variables would complete its flags.
     * Those hang a launcher that is told to form some other world, so in doubt this is false. */
    bool bare_torchrun;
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

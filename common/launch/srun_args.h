/* srun_args.h - read srun's command line before srun does. */
#pragma once

#include "common/base/options.h"

/* Strings point into the command line; NULL where the flag is absent. */
struct srun_args {
    const char *own[USER_OPTION_COUNT]; /* our flags */
    const char *mpi, *ntasks, *job_id, *het_group;
    const char *nodes, *nodelist, *nodefile, *exclude, *relative, *wait, *interactive;
    const char *input, *gres, *overlap, *ignore_signals;
    const char *cpu_bind, *gpu_bind, *tres_bind, *gres_flags;
    const char *gpus_per_task, *tres_per_task, *ntasks_per_gpu;
    const char *pty, *async, *kill_on_bad_exit, *no_kill; /* "" without a value */
    const char *container; /* the image or the name that pyxis is given */
    bool heterogeneous;
    char *const *command; /* the first component's that has one */
};

/* Reads a NULL-ended `argv` up to the program, whose flags are its own. After a long flag that it
 * does not know, it looks whether the next word is an executable file. */
struct srun_args srun_args_scan(char *const *argv);

/* Whether a value of --cpu-bind, which may be NULL, asks for more than to be told the binding. */
bool srun_args_bind_cpus(const char *value);

/* commands.h - run scontrol and scancel, as the user. Each call blocks for a bounded time. */
#ifndef DDP_PREFLIGHT_SLURM_COMMANDS_H
#define DDP_PREFLIGHT_SLURM_COMMANDS_H

#include "preflight/task/task.h"

/* Runs `argv`, whose first word is the command's bare name, with `input` on its stdin. Returns its
 * stdout and stderr as a new string, or NULL if it could not be run to its end. */
char *slurm_command(const struct task *task, const char *const *argv, const char *input);

/* A new string: the value of NAME=VALUE in scontrol's output; "" if it is absent or "(null)". */
char *slurm_field(const char *output, const char *name);

/* Ends tasks that cannot hear the verdict. With PMIx, srun then exits with status 75. */
void slurm_end_step(const struct task *task);

#endif

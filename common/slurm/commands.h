/* commands.h - run Slurm's commands, as the user. Each call blocks for a bounded time. */
#pragma once

#include "agent/task/task.h"

/* Runs `argv`, whose first word is the command's bare name, with `input` on its stdin. Returns its
 * stdout and stderr as a new string, or NULL if it could not be run to its end. */
char *slurm_command(const struct task *task, const char *const *argv, const char *input);

/* The same without input, and NULL also if the command failed. */
char *slurm_query(const struct task *task, const char *const *argv);

/* New strings: what to call the job to scontrol, and what ddp-slurm prints of it, or NULL. */
char *slurm_job_name(const struct task *task);
char *slurm_job_record(const struct task *task);

/* A new string: the value of NAME=VALUE in scontrol's output; "" if it is absent or "(null)". */
char *slurm_field(const char *output, const char *name);

/* The number that such a value starts with, or 0. */
long slurm_number(const char *output, const char *name);

/* Ends tasks that cannot hear the verdict. With PMIx, srun then exits with status 75. */
void slurm_end_step(const struct task *task);

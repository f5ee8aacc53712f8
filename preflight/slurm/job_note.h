/* job_note.h - why a job was requeued, kept in its Comment, since a restart truncates its log. */
#ifndef DDP_PREFLIGHT_SLURM_JOB_NOTE_H
#define DDP_PREFLIGHT_SLURM_JOB_NOTE_H

#include "preflight/task/task.h"

/* Appends the reason to the job's own comment. `job_record` is from `scontrol show job`. */
void job_note_leave(const struct task *task, const char *job_record, const char *reason);

/* Whether this is the helper that should look for notes. It asks Slurm nothing. */
bool job_note_expected(const struct task *task);

/* Prints the notes, unless an earlier step since the restart has done so. It can block a while. */
void job_note_repeat(const struct task *task);

#endif

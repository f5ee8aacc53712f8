/* job_note.h - what a job remembers in its Comment: why it was requeued, since a restart truncates
 * its log, and its bad nodes, which srun must know on any host. */
#pragma once

#include "agent/task/task.h"

/* Adds the reason, unless the comment is the user's. `job_record` is from slurm_job_record(). */
void job_note_leave(const struct task *task, const char *job_record, const char *reason);

/* Whether this is the helper that should look for notes. It asks Slurm nothing. */
bool job_note_expected(const struct task *task);

/* Prints the notes, unless an earlier step since the restart has done so. It can block a while. */
void job_note_repeat(const struct task *task);

/* The nodes that spares have replaced, in the order of their failure. Writers must take turns. */
void job_note_read_bad_nodes(const char *job_record, struct strlist *nodes);
bool job_note_write_bad_nodes(const struct task *task, const char *job_record,
                              const struct strlist *nodes);

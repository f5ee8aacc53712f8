/* controller.h - ask slurmctld, as the user, through a ddp-slurm child that is killed on time.
 *
 *     job JOB               the job, or all parts of that array or heterogeneous job
 *     steps JOB             its running steps
 *     nodes LIST
 *     config                the cluster's GRES types
 *     signal JOB STEP N     sends the step that signal; SIGKILL also ends srun's wait for it
 *     cancel JOB
 *     could-start JOB LIST  whether a job like it could start without those nodes
 *     requeue JOB LIST      requeues it, to start without those nodes
 *     drain NODE N REASON   as root; unless N nodes are drained by us. 0 stands for a tenth
 *
 * JOB is a plain number. */
#pragma once

#include "common/slurm/records.h"

#define CONTROLLER_SECONDS 20

/* The words end with NULL. The caller clears the answer. */
__attribute__((sentinel)) struct records controller_ask(double seconds, const char *question, ...);

/* That very job comes first in the answer, unless there is an error. */
struct records controller_job(const char *job);

/* False, with a line in the debug log, if that fails. */
bool controller_signal(const char *job, const char *step, int number);

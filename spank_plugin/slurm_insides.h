/* slurm_insides.h - all that the plugin does without a public interface of Slurm's.
 *
 * Each has its reason, and does nothing if a release has changed what it rests on. The cluster
 * tests exercise all of them, so run those on each new release. The same holds for cancel.h. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

/* In slurmstepd. Slurm kills the step if its PMIx plugin cannot make a folder in TmpFS. The one
 * folder that any step can write to is slurmd's spool, and SPANK does not tell where that is. This
 * finds it from slurmstepd's own socket. */
bool insides_find_spool(struct sockaddr_un *folder);

/* In a task. Slurm's PMIx plugin leaves a TCP listener of its own open, which the program must not
 * inherit from a PMIx that it did not ask for. */
void insides_hide_pmix_listener(void);

/* In srun. A parallel debugger sets a variable of srun's, and then has each task stopped at its
 * exec, which must be the program's and not the starter's. */
bool insides_srun_is_debugged(void);

/* In sbatch and salloc. SPANK does not show Slurm's own flags, which may also come from #SBATCH
 * lines and variables. The calls that serve cli_filter plugins do. Use the next three only if this
 * is true. */
bool insides_find_flags(void);
const char *insides_flag(const char *name); /* NULL unless it is set */
void insides_set_flag(const char *name, const char *value);

/* The least number of nodes that the user asked for, or 0. Slurm has lowered that to the number of
 * tasks by now, which would lose the spares, so it may be read again from the command line and the
 * script. */
long insides_nodes_asked(void);

/* In salloc, which has no hook between setting the job's variables and forking its command. */
void insides_before_fork(void (*call)(void));

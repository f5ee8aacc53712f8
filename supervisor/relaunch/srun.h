/* srun.h - the srun whose place the relauncher has taken. */
#pragma once

#include "common/base/strlist.h"
#include "common/launch/srun_args.h"
#include "common/step/messages.h"
#include "supervisor/decision.h"

struct srun {
    const char *path;
    struct strlist words, env; /* the latter without the handover */
    struct srun_args args;     /* of the words as they came */
    const char *job;
    struct options options;
    struct timeouts timeouts;
    struct strlist nodes;   /* that the step could use; none if the job has no spares */
    struct strlist dropped; /* the job's, as pool.h has them */
    struct history history;
    long starts; /* of the program */
    bool last;
    /* If its step has ended: */
    bool ended;
    int status;
    int evidence; /* a descriptor; -1 if Slurm made no step */
    long step;
    bool input_lost;
    unsigned facts;
};

/* From the handover in the environment. False if there is none. */
bool srun_init(struct srun *srun, char **argv);

bool srun_has_spares(const struct srun *srun);

/* Reads and closes what a supervisor has left there. */
struct step_evidence srun_read_evidence(int fd);

/* Changes the command line so that the step runs on `nodes`, of the job's `all`. */
void srun_confine(struct srun *srun, const struct strlist *nodes, const struct strlist *all);

/* The flags and variables of another srun, for a step of ours with one task on each of those nodes.
 * It takes nothing from the job's own steps. */
struct srun srun_beside(const struct srun *srun, const struct strlist *nodes, const char *name);

/* Becomes srun again. */
_Noreturn void srun_exec(struct srun *srun);

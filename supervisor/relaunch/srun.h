/* srun.h - the srun whose place the relauncher has taken. */
#pragma once

#include "common/base/strlist.h"
#include "common/launch/srun_args.h"
#include "common/step/messages.h"

struct srun {
    const char *path;
    struct strlist words, env; /* the latter without the handover */
    struct srun_args args;     /* of the words as they came */
    const char *job;
    struct options options;
    struct timeouts timeouts;
    struct strlist nodes; /* that the step could use; none if the job has no spares */
    struct strlist bad;
    long starts;
    bool last;
    /* If its step has ended: */
    bool ended;
    int status;
    int evidence; /* a descriptor; -1 if Slurm made no step */
    long step, seconds;
    unsigned facts;
};

/* From the handover in the environment. False if there is none. */
bool srun_init(struct srun *srun, char **argv);

/* Reads and closes what a supervisor has left there. */
struct step_evidence srun_read_evidence(int fd);

/* Changes the command line so that the step runs on `nodes`, of the job's `all`. */
void srun_confine(struct srun *srun, const struct strlist *nodes, const struct strlist *all);

/* Becomes srun again. */
_Noreturn void srun_exec(struct srun *srun);

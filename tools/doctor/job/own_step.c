/* own_step.c - an srun for a step of ours beside the user's. */
#include "tools/doctor/job/own_step.h"

#include "common/base/hostlist.h"
#include "common/base/process.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <unistd.h>

struct own_step own_step_create(const struct target *target, const struct strlist *nodes)
{
    struct own_step step = {0};
    /* Nothing of the plugin may act in it but what its own flags ask for. */
    for (char **entry = environ; *entry; entry++)
        if (!text_after(*entry, "SRUN_") && !text_after(*entry, "_SLURM_") &&
            !text_after(*entry, "PYXIS_") && !text_after(*entry, "PMIX_"))
            strlist_add(&step.env, *entry);
    strlist_split(&step.env,
                  "SLURM_DDP=off SLURM_DDP_WATCH=off SLURM_DDP_POSTMORTEM=off SLURM_DDP_RESTARTS=0 "
                  "SLURM_DDP_SPARES=0 SLURM_DDP_HANG=0",
                  " ");

    char *path = process_find("srun", getenv("PATH")), *list = hostlist_compress(nodes);
    strlist_add(&step.words, path ? path : "srun");
    strlist_split(&step.words,
                  "--overlap --quiet --quit-on-interrupt --job-name=" OWN_STEP_NAME
                  " --input=none --chdir=/ --export=ALL --mem=0 --ntasks-per-node=1",
                  " ");
    strlist_addf(&step.words, "--jobid=%ld", target->leader);
    if (target->het_group >= 0)
        strlist_addf(&step.words, "--het-group=%ld", target->het_group);
    strlist_addf(&step.words, "--nodelist=%s", list);
    strlist_addf(&step.words, "--nodes=%zu", nodes->count);
    strlist_addf(&step.words, "--ntasks=%zu", nodes->count);
    free(list);
    free(path);
    return step;
}

void own_step_add_self(struct own_step *step, const char *subcommand)
{
    char *self = realpath("/proc/self/exe", NULL);
    strlist_split(&step->words, "--mpi=none --kill-on-bad-exit=0 --wait=0", " ");
    strlist_add(&step->words, self ? self : "ddp-doctor");
    strlist_add(&step->words, subcommand);
    free(self);
}

void own_step_clear(struct own_step *step)
{
    strlist_clear(&step->words);
    strlist_clear(&step->env);
}

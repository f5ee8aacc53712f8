/* relaunch.h - where srun hands over to ddp-relaunch, in the order of the calls. */
#pragma once

#include "common/base/strlist.h"
#include "common/launch/srun_args.h"
#include "common/launch/supervisor.h"
#include "spank_plugin/settings.h"

/* Before the plugin changes srun's variables. In a job with spares it execs the relauncher, which
 * chooses the step's nodes and comes back with a new srun. `words` is the command line, and must
 * stay. */
void relaunch_prepare(const struct strlist *words, const struct srun_args *args);

/* Whether the relauncher has started this step, to check the nodes. */
bool relaunch_only_checks(void);

/* Refuses, or warns of, an option that this step cannot honour. */
void relaunch_confirm(const struct settings *settings, const struct srun_args *args,
                      bool inside_job);

/* Once any step exists. */
void relaunch_note_step(void);

/* Once the step's handover is in the environment: starts the supervisor, if that has a port. With
 * `may_recover`, the relauncher takes srun's place if the step fails. */
void relaunch_supervise(struct supervisor supervisor, struct request *step, bool may_recover);

/* Before the script or shell of a job with spares, whose variables are `env` and `job_nodes`: has
 * the relauncher check all nodes. Appends those that the script is to see, unless that fails, and
 * returns its status. */
int relaunch_check_job(char *const *env, const char *job_nodes, const struct options *options,
                       struct strlist *nodes);

/* A thread that takes none of srun's signals. */
bool relaunch_start_thread(void *(*run)(void *));

/* In a task: turns what relaunch_supervise() added into the task's variables. */
void relaunch_prepare_task(spank_t spank);

/* own_step.h - an srun for a step of ours beside the user's. It waits for no resources. */
#pragma once

#include "tools/doctor/job/target.h"

struct own_step {
    struct strlist words, env;
};

/* One task on each of the nodes. The caller adds the rest of the command line. */
struct own_step own_step_create(const struct target *target, const struct strlist *nodes);

/* Adds this program as the command, with that subcommand. */
void own_step_add_self(struct own_step *step, const char *subcommand);

void own_step_clear(struct own_step *step);

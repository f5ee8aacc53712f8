/* meeting.h - the links between the machines of a run without Slurm. */
#pragma once

#include "common/net/key.h"
#include "tools/run/run.h"

struct meeting;

/* Waits for all machines, and fills in `world` from its `node_name` and `local_count`. If they do
 * not all come, or disagree, it exits with a message, as do those that came. */
struct meeting *meeting_hold(const struct arguments *arguments, const struct key *key,
                             struct world *world);

/* Tells the other machines that the program has failed here. Safe on NULL. */
void meeting_tell_failure(struct meeting *meeting, int status, const char *text);

/* A new string if one of them has told of a failure, else NULL. It never waits. Safe on NULL. */
char *meeting_hear_failure(struct meeting *meeting, int *status);

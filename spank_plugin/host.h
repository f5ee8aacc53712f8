/* host.h - the task as it is on the host, before another plugin puts it into a container. */
#pragma once

#include "common/launch/starter_state.h"

#include <slurm/spank.h>

/* Runs as root, before any plugin's task_init. It opens two folders and copies bounded strings. */
void host_note(spank_t spank);

/* Gives the starter the host's root, and `guarded` the values that its variables had there. */
void host_describe(struct starter_state *state, struct strlist *guarded);

/* Between these two, the task sees the host's files, if it still has the rights for that. Nothing
 * that leads to the host stays open afterwards. */
void host_visit(void);
bool host_leave(void); /* true if that is back into a container */

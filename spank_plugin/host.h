/* host.h - the task as it is on the host, before another plugin puts it into a container. */
#pragma once

#include "common/base/strlist.h"

#include <slurm/spank.h>

/* Runs as root, before any plugin's task_init. It opens two folders and copies bounded strings. */
void host_note(spank_t spank);

/* Gives `guarded` the values that its variables had there. Returns a new string that stands for the
 * host's root folder. */
char *host_describe(struct strlist *guarded);

/* Between these two, the task sees the host's files, if it still has the rights for that. Nothing
 * that leads to the host stays open afterwards. */
void host_visit(void);
bool host_leave(void); /* true if that is back into a container */

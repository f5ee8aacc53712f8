/* addresses.h - point a step at another node than the one whose address its script has given it. */
#pragma once

#include "supervisor/relaunch/job.h"

/* A pure function. A new string: `text` with `new` wherever it has `old` as an address to connect
 * to, and not, say, as a part of a path. `before` is the word in front of it. NULL if there is no
 * such place. */
char *addresses_replace(const char *before, const char *text, const char *old, const char *new);

/* Does so in the program's arguments and in the variables, for each name and address of each node
 * that was replaced, and says what it changes. */
void addresses_move(struct srun *srun, const struct pool *pool);

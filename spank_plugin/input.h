/* input.h - keep what srun reads from stdin, so that a step that starts again gets all of it too.
 */
#pragma once

#include "common/base/strlist.h"

/* Before srun reads. `env` is what the relauncher gave it, and is to get. */
void input_keep(struct strlist *env);

/* Before the relauncher takes over. */
void input_rewind(struct strlist *env);

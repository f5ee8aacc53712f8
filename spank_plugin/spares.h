/* spares.h - --ddp-spares: a job's script or shell sees the job without its last nodes. */
#pragma once

#include "spank_plugin/settings.h"

/* In sbatch and salloc, once for each component: exits with status 78 if the job can have no
 * spares, and arranges what salloc's command sees. */
void spares_confirm_request(const struct settings *settings);

/* In the batch script's own process: changes its variables, or exits with status 78. */
void spares_prepare_script(spank_t spank, const struct settings *settings);

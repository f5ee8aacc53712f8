/* spares.h - --ddp-spares: a job's script or shell sees the job without its last nodes. */
#pragma once

#include "spank_plugin/settings.h"

/* In sbatch and salloc, once for each component: exits with status 78 if the job can have no
 * spares, and arranges what salloc's command sees. */
void spares_confirm_request(const struct settings *settings);

/* In the batch script's own process: checks the job's nodes and changes its variables, or exits
 * with status 75 or 78. False if the batch host itself was replaced. */
bool spares_prepare_script(spank_t spank, const struct settings *settings);

/* step.h - the plugin's part in slurmstepd itself, where it has or can regain root. */
#pragma once

#include "common/base/text.h"
#include "common/launch/handover.h"
#include "common/launch/link.h"
#include "common/launch/request.h"
#include "spank_plugin/settings.h"

enum { STEP_MAX_VALUE = 4096, STEP_CHECK_CACHE_PATH_SIZE = 64 };

/* The variables in which Slurm names a task's GPUs. */
enum step_gpu_variable {
    GPU_CUDA,
    GPU_IDS,
    GPU_COUNT,
    GPU_ROCR,
    GPU_OPENCL,
    GPU_ZE,
    GPU_VARIABLES
};
extern const char *const step_gpu_variables[GPU_VARIABLES];

/* Filled before the tasks are forked, so each has a copy. */
struct step {
    bool active, batch;
    struct settings settings;
    unsigned facts;
    char key[SECRET_SIZE], alarm_token[SECRET_SIZE];
    char srun_host[64];
    long supervisor_port;
    char added[STEP_MAX_VALUE], kept[STEP_MAX_VALUE];
    char gpus[GPU_VARIABLES][STEP_MAX_VALUE]; /* for the whole step; each task later gets its own */
    struct step_sockets sockets;
};

void step_begin(spank_t spank);
void step_note_gpus(spank_t spank);
const struct step *step_current(void);
void step_task_ended(spank_t spank);

/* Where the job's steps note a passed check on this node. */
bool step_check_cache_path(spank_t spank, char path[STEP_CHECK_CACHE_PATH_SIZE]);
void step_forget_checks(spank_t spank);

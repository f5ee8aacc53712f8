/* task.h - the plugin's part in the process that becomes the user's program. */
#pragma once

#include <slurm/spank.h>

/* Runs the agent and applies its reply. It does not return if the program must not start. */
void task_prepare(spank_t spank);

/* Notes the file system that the task has before a plugin puts it into a container. */
void task_note_host(spank_t spank);

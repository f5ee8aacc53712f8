/* env_command.h - read a command line that starts with env(1). */
#ifndef DDP_COMMON_ENV_COMMAND_H
#define DDP_COMMON_ENV_COMMAND_H

#include "common/strlist.h"

/* Adds NAME=VALUE to `changes` for each variable that env sets, and NAME for each that it unsets.
 * Returns the position of the program, or 0 if the command is not env or has another flag. */
size_t env_command_read(char *const *argv, struct strlist *changes);

#endif

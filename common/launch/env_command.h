/* env_command.h - read the words before a program that give it its container and its variables. */
#pragma once

#include "common/base/strlist.h"

/* The position of the program, after `apptainer exec IMAGE` and then env(1), if the command has
 * those. An env with a flag other than -u counts as the program. `changes` may be NULL; it gets
 * NAME=VALUE for each variable that env sets, and NAME for each that it unsets. */
size_t env_command_read(char *const *argv, struct strlist *changes);

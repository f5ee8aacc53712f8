/* command_line.h - read and change srun's command line. Pure functions. */
#pragma once

#include "common/base/strlist.h"

/* Puts a flag after all of srun's others, where it outranks them. */
void command_line_add(struct strlist *words, const char *format, ...) PRINTF_LIKE(2, 3);

/* Slurm does not take --relative together with --exclude. */
void command_line_drop_relative(struct strlist *words);

/* The same step with `true` for its program, in the same container and with env's variables, and
 * without flags that act on the user's files. `as_script` has a shell run it. */
void command_line_only_check(struct strlist *words, bool as_script);

/* How many nodes the step takes of a job's `working`; more if it asks for more. */
long command_line_node_count(const struct strlist *words, char *const *env, long working);

/* Where srun's flags end: at the program, or at the "--" before it. */
size_t command_line_end_of_flags(const struct strlist *words);

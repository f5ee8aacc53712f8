/* variables.h - the variables that one task's program gets. */
#pragma once

#include "agent/protocol/messages.h"
#include "agent/task/task.h"
#include "common/launch/program.h"

/* A pure function: appends NAME=VALUE to `set` and names to `unset`. */
void variables_decide(const struct task *task, const struct plan *plan, struct strlist *set,
                      struct strlist *unset);

/* Reads the task's program, for the caller to clear, and notes in `launch` what that shows. */
struct program variables_read_program(const struct task *task, struct launch_mode_input *launch);

/* The best plan that can be had without the coordinator, for the caller to clear. `contact address`
 * may be NULL. */
struct plan variables_guess_plan(const struct task *task, const struct contact *contact);

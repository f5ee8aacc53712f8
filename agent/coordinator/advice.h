/* advice.h - the mistakes in a launch that hang in silence or waste GPUs.
 *
 * Only what is sure to hang is refused. What was read from a script's text can only warn. */
#pragma once

#include "agent/coordinator/advice_input.h"

/* A pure function: appends one finding for each mistake, with the flag that cures it. */
void advice_give(const struct advice_input *input, struct findings *out);

/* The launcher that is the task's own command, as it will run; false if there is none. One that
 * takes its word from a file is left to the supervisor, if the step is watched. */
bool advice_launcher(const struct advice_input *input, struct launcher *launcher);

struct launch_facts advice_launch_facts(const struct advice_input *input);

/* Parts of advice_give(). */
void advice_on_interfaces(const struct advice_input *input, struct findings *out);
void advice_on_variables(const struct advice_input *input, struct findings *out);

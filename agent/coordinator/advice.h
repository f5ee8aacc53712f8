/* advice.h - the mistakes in a launch that hang in silence or waste GPUs.
 *
 * Only what is sure to hang is refused. What was read from a script's text can only warn. */
#pragma once

#include "agent/coordinator/advice_input.h"

/* A pure function: appends one finding for each mistake, with the flag that cures it. */
void advice_give(const struct advice_input *input, struct findings *out);

/* The launcher whose place of meeting should be tried first, or NULL. */
const struct launcher *advice_endpoint_to_try(const struct advice_input *input);

/* The parts of advice_give(). The first is true if it has found the layout at fault. */
bool advice_on_launchers(const struct advice_input *input, struct findings *out);
void advice_on_interfaces(const struct advice_input *input, struct findings *out);
void advice_on_variables(const struct advice_input *input, struct findings *out);

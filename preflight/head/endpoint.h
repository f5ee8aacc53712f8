/* endpoint.h - see what is at the place where a launcher is told to meet. */
#ifndef DDP_PREFLIGHT_HEAD_ENDPOINT_H
#define DDP_PREFLIGHT_HEAD_ENDPOINT_H

#include "preflight/head/advice_input.h"

/* Connects only to a host outside the step. It takes two seconds at most, or `patience`. */
enum endpoint_state endpoint_try(const struct launcher *launcher, const struct advice_input *step,
                                 double patience);

#endif

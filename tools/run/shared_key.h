/* shared_key.h - the secret by which the machines of a run know each other. */
#pragma once

#include "common/net/key.h"

#define SHARED_KEY_VARIABLE "DDP_RUN_KEY"

/* From `file`, or if that is NULL from the variable. Exits with a message if it is unfit. */
struct key shared_key_read(const char *file);

/* Wipes the variable, so that no child inherits it. */
void shared_key_forget(void);

/* A new string: a random secret for one run. */
char *shared_key_make_secret(void);

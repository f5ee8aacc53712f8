/* nccl_log.h - NCCL's log and its wording: what a failure means, and what NCCL did in silence. */
#pragma once

#include "gpu/protocol.h"

#include <stdbool.h>

/* Has NCCL log to memory. Edits the environment, so it comes before any thread. */
void nccl_log_start(void);

/* Adds what NCCL has logged since the last call. */
void nccl_log_read(struct probe_reply *reply);

/* Why a call failed with the message `failure`. NCCL tells no more by its result codes. */
enum probe_cause nccl_log_cause(const char *failure, bool gpu_has_room);

/* The first line of `text` as a new string, short of any "magic": that is the secret in an ID. */
char *nccl_log_quote(const char *text);

/* ras.h - ask NCCL's RAS service which ranks are behind. NCCL has it from 2.24 on. */
#pragma once

#include "common/net/net.h"
#include "agent/watch/members.h"
#include "tools/doctor/job/seen.h"

enum ras_owner { RAS_ABSENT, RAS_SHARED, RAS_OURS };

/* Every NCCL process of a user listens on the same port, and any of them may get a connection. So
 * the address is given only if all that listen there are these ranks. */
enum ras_owner ras_find(const struct members *members, char *const *env,
                        struct net_address *address);

/* From the answer to "verbose status". The caller clears the result, as a seen_lags_type. */
struct seen_lags ras_parse(const char *status);

struct ras_watch {
    struct net_address address;
    double deadline;
    struct seen_lags lags;
};

/* A worker_fn for a struct ras_watch. Counts differ in a healthy job too, so it asks twice, and
 * keeps the lags that have stood still for WATCH_SECONDS. */
void ras_watch(void *data);

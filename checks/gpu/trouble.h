/* trouble.h - what is wrong with single GPUs and nodes, gathered into few findings. */
#pragma once

#include "checks/gpu/levels.h"

struct trouble {
    enum finding_id kind;
    size_t slot; /* for a kind that is about a node, any of that node's */
    char *detail;
};

/* Starts zeroed. */
struct troubles {
    struct trouble *items;
    size_t count;
};

bool trouble_is_fault(enum finding_id kind);

/* The detail follows "GPU ... on NODE: " or "NODE: " in the message. */
void troubles_add(struct troubles *list, enum finding_id kind, size_t slot, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Makes one finding of all that have the same kind and detail, at most a few of any kind, and
 * empties the list. */
void troubles_report(struct troubles *list, const struct gpu_levels *levels, struct findings *out);

void troubles_clear(struct troubles *list);

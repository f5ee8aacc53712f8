/* xids.h - findings from the Xids in the kernel's log. */
#pragma once

#include "common/findings/findings.h"

struct xid_search {
    const char *node;
    double since;              /* by clock_now() */
    const struct strlist *pci; /* the GPUs that count; NULL for all */
};

/* Adds a warning for each fatal Xid of each GPU, and a note for each other. False if the log may
 * not be read. */
bool xids_read(const struct xid_search *search, struct findings *findings, struct strlist *notes);

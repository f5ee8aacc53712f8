/* plugstack.h - read plugstack.conf and its includes as Slurm does, and find the plugin's line. */
#pragma once

#include "common/base/strlist.h"
#include "tools/doctor/results.h"

struct plugstack_entry {
    char *where; /* FILE:LINE; NULL if the plugin is not listed */
    char *path;  /* as written */
    struct strlist arguments;
};

/* Adds the results of the check "plugstack". A line that Slurm would misread, as it does after
 * some editors, is reported and then read as it was meant. `installed` is the path to suggest. */
struct plugstack_entry plugstack_read(const char *file, const char *installed,
                                      struct results *results);

void plugstack_entry_clear(struct plugstack_entry *entry);

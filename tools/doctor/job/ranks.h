/* ranks.h - find a step's ranks among this node's processes. */
#pragma once

#include "tools/doctor/job/seen.h"

struct local_rank {
    long rank;
    struct proc_list procs;
    size_t main;        /* among them: the first Python, or else the one that has worked the most */
    char *python;       /* that one's executable, if it is Python; or NULL */
    struct strlist env; /* and its environment, if that could be read */
};

struct local_ranks {
    struct local_rank *items;
    size_t count;
};

/* `id` is JOB.STEP. Fills in the tasks of `seen`, or its error. */
struct local_ranks ranks_find(const char *id, double seconds, struct seen_node *seen);

void ranks_clear(struct local_ranks *ranks);

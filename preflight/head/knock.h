/* knock.h - tell a node that is late from one that is cut off, by connecting to it. */
#ifndef DDP_PREFLIGHT_HEAD_KNOCK_H
#define DDP_PREFLIGHT_HEAD_KNOCK_H

#include "preflight/head/fleet.h"

enum { KNOCK_MAX_NODES = 32 };

/* Starts zeroed. */
struct knocks {
    struct knock {
        size_t node;
        struct job *job;
        int error; /* once the job is done */
    } missing[KNOCK_MAX_NODES], witness;
    size_t count;
};

/* Knocks at the first of the missing nodes, and at one that has come, if there is one. */
void knocks_start(struct knocks *knocks, const struct fleet *fleet, int port);

/* Whether the witness has answered, which shows that silence is not normal on this cluster. */
bool knocks_are_telling(struct knocks *knocks);

/* EINPROGRESS; or the errno value of a node that is cut off; or 0 if there is no sign of that. */
int knock_result(struct knock *knock);

void knocks_clear(struct knocks *knocks);

#endif

/* reply.h - what the agent answers a task: records of text, each ended by a NUL.
 *
 *     beat           still alive; with a descriptor, a probe to start (see delegate.h)
 *     joined         other nodes know of this task, and will speak if it goes missing
 *     set NAME=VALUE, unset NAME, cpus LIST, memory NODE
 *     planned        those are complete
 *     failing        the step is likely to fail, until the next "joined" or "planned"
 *     exit STATUS    the last; 0 lets the program start
 *
 * The agent runs as the user, so all of this is the user's word. */
#pragma once

#include "common/base/strlist.h"

enum {
    REPLY_MAX_RECORD = 8192,
    REPLY_MAX_BYTES = 256 << 10, /* not counting beats */
};

/* Starts zeroed. */
struct reply {
    struct strlist set; /* NAME=VALUE */
    struct strlist unset;
    char *cpus;
    bool has_memory_node;
    long memory_node;
    bool beating, joined, planned, failing, complete;
    long status;

    char record[REPLY_MAX_RECORD];
    size_t record_length, total;
};

/* Parses the next bytes. False if they break the form or a limit. */
bool reply_feed(struct reply *reply, const char *bytes, size_t length);

void reply_clear(struct reply *reply);

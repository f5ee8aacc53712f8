/* capture.h - run a short command under a deadline, and keep what it prints. */
#pragma once

#include "common/base/process.h"

enum { CAPTURE_NOT_STARTED = -1, CAPTURE_TIMED_OUT = -2 };

struct capture {
    int status;   /* as a shell would give it, or one of the above */
    char *output; /* stdout and stderr, or why it did not end; the caller frees it */
};

/* Sets the spec's descriptors itself; stdin is empty. */
struct capture capture_command(struct process_spec spec, double seconds);

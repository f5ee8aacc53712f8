/* capture.h - run a short command under a deadline, and keep what it prints. */
#ifndef DDP_TOOLS_DOCTOR_CAPTURE_H
#define DDP_TOOLS_DOCTOR_CAPTURE_H

#include "common/alloc.h"

enum { CAPTURE_NOT_STARTED = -1, CAPTURE_TIMED_OUT = -2 };

struct capture {
    int status;   /* as a shell would give it, or one of the above */
    char *output; /* stdout and stderr, or why it did not end; the caller frees it */
};

/* `argv[0]` is a path. The command has our environment and no input. */
struct capture capture_run(char *const *argv, double seconds);

/* A new string: the first line that holds `part`, or NULL. */
char *capture_line_with(const struct capture *capture, const char *part);

/* A new string: the last line that is not empty, or "no output". */
NEVER_NULL char *capture_last_line(const struct capture *capture);

#endif

/* capture.h - run one of the site's commands, and pick a line of what it prints. */
#pragma once

#include "common/base/alloc.h"
#include "common/base/capture.h"

/* `argv[0]` is a path. The command has our environment and no input. */
struct capture capture_run(char *const *argv, double seconds);

/* The same for a command whose bare name is sought on the PATH. */
struct capture capture_named(const char *const *argv, double seconds);

/* A new string: the first line that holds `part`, or NULL. */
char *capture_line_with(const struct capture *capture, const char *part);

/* A new string: the last line that is not empty, or "no output". */
NEVER_NULL char *capture_last_line(const struct capture *capture);

/* stacks.h - where a Python program stands, as py-spy reads it without pausing the program. */
#pragma once

#include "tools/doctor/job/seen.h"

#include <limits.h>

/* From the output of `py-spy dump --json`. Not `known` if that holds no stack. */
struct seen_stack stack_parse(const char *dump);

struct stack_watch {
    char py_spy[PATH_MAX];
    pid_t pid;
    double deadline;
    struct seen_stack stack;
    char error[200]; /* why that is not known */
};

/* A worker_fn for a struct stack_watch. It looks three times within WATCH_SECONDS. */
void stack_watch(void *data);

/* stacks.h - where a Python program stands, as py-spy reads it without pausing the program. */
#pragma once

#include "common/step/sight.h"

enum { STACK_SECONDS = 2 };

/* From the output of `py-spy dump --json`. Its `where` is new, or NULL if that holds no stack. */
struct seen_stack stack_parse(const char *dump);

struct stack_watch {
    pid_t pid;
    double deadline;
    struct seen_stack stack;
    char error[240]; /* why there is none */
};

/* A worker_fn for a struct stack_watch. It looks three times within STACK_SECONDS. */
void stack_watch(void *data);

/* cpu_wait.h - how long this process's threads were kept waiting for a CPU.
 *
 * A rate that was measured meanwhile may say more about the node's load than about the link. */
#pragma once

#include <stddef.h>

struct thread_wait {
    long thread;
    double seconds;
};

struct cpu_wait {
    double time;
    struct thread_wait *threads;
    size_t count;
};

struct cpu_wait cpu_wait_start(void);

/* The share of the time since `start` for which the worst-served thread was ready to run and did
 * not, from 0 to 1. It is 0 on a kernel that does not count that. Frees `start`. */
double cpu_wait_share(struct cpu_wait *start);

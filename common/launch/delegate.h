/* delegate.h - have the task start a process for the agent.
 *
 * The agent runs on the host, and may be another task's child. A probe must have this task's
 * limits, cgroup and container, so the task starts it. The two sides share a socket, the *control*.
 * The task sends the process's ending over it, and kills the process when it is shut down. */
#pragma once

#include "common/base/descriptors.h"
#include "common/base/strlist.h"

/* The status with which a delegated program answers the argument DELEGATE_TRIAL. */
enum { DELEGATE_TRIAL_STATUS = 2 };
#define DELEGATE_TRIAL "--trial"

struct delegate_order {
    struct strlist argv, env;
    struct descriptors fds; /* the child's 0, 1, 2... */
    /* If `loader` is set and the program fails a trial, it is run by that loader, which first loads
     * the libraries of `loader_preload`. */
    char *loader, *loader_preload;
};

struct delegate_ending {
    int error;  /* why it could not start, or 0 */
    int status; /* from waitpid() */
};

/* For the agent. Makes a control that holds the order: `ends[1]` is for the task. */
bool delegate_make_control(const struct delegate_order *order, int ends[2]);

/* For the agent. False if the process has not ended within `seconds`. */
bool delegate_await(int control, double seconds, struct delegate_ending *ending);

/* For the task. Forks a child that carries out the order, and returns its id, or -1. */
pid_t delegate_serve(int control, const struct process_limit *limits, size_t limit_count);

/* Reads an order's text, without its descriptors. False if it has no program. */
bool delegate_decode(struct delegate_order *order, const char *bytes, size_t length);

/* Leaves the descriptors open. */
void delegate_clear(struct delegate_order *order);

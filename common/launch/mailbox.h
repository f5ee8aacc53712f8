/* mailbox.h - how a process on the node tells a step's agent what only it knows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* From ddp-run, as a task of the step. It ends only when its other ranks have, so the order in
 * which the step's tasks end says nothing of which rank failed first. */
struct inner_failure {
    int rank;
    int status; /* as from wait() */
};

/* From each srun of a job, to the agent of its batch step. */
struct step_start {
    int utility; /* it runs something like hostname */
};

/* A datagram socket with an abstract name, or -1. */
int mailbox_open(const char *job, const char *step);

/* These never wait. Only what this user has sent is received. */
void mailbox_send(const char *job, const char *step, const void *note, size_t size);
bool mailbox_receive(int fd, void *note, size_t size);

/* link.h - a task's link to its node's agent. The first task to ask starts that agent. */
#pragma once

#include "common/launch/request.h"

#include <sys/types.h>

/* Sockets that the tasks' parent holds for as long as the step lives. One that could not be made is
 * -1. They become the agent's descriptors from AGENT_FIRST_CLAIM_FD on. */
struct step_sockets {
    int claims[AGENT_CLAIMS]; /* the agent binds these, to reserve the step's ports */
    int pmix_holder;          /* see pmix_glue/holder.h */
    int inbox;
};

/* Allocates nothing, so root may call it. The sockets close on exec. */
struct step_sockets link_open_sockets(void);

/* In the task that starts the agent, a child stays as the agent's parent until the verdict. It
 * writes the node's log, which closes at the exec and must not be given to the agent. */
struct agent_link {
    int fd;           /* carries the request one way, and the reply the other */
    int parent_fd;    /* to that child, or -1 */
    pid_t parent_pid; /* 0 unless it is this process's child */
    int error;        /* why there is no agent, or 0 */
};

typedef void link_log_fn(const char *text);

/* It must run on the host. `log` may be NULL. */
struct agent_link link_open(const char *agent, const struct request *request,
                            const struct step_sockets *sockets, link_log_fn *log);

/* Sends a line to that parent, for the log. It never waits. */
void link_log(int parent_fd, const char *text);

/* Does nothing unless this task has started the agent. */
void link_kill_agent(const struct agent_link *link);

void link_close(const struct agent_link *link);

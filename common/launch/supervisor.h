/* supervisor.h - start a step's supervisor, and wait for its end.
 *
 * srun starts it as its own child. Under ddp-run and srun --async, the agent on rank 0's node does.
 *
 * A task may fail before its node has an agent that could tell of it. The tasks' parent then sends
 * the *alarm*: one datagram with the request's alarm token, to the UDP port that has the listener's
 * number. If that is lost, the other nodes miss the task at the roll call's deadline. */
#pragma once

#include "common/launch/request.h"

#include <sys/types.h>

/* Its descriptors beyond stderr. The channel brings one byte, the step's exit status. */
enum {
    SUPERVISOR_REQUEST_FD = 3,
    SUPERVISOR_LISTENER_FD,
    SUPERVISOR_ALARM_FD,
    SUPERVISOR_CHANNEL_FD,
    SUPERVISOR_EVIDENCE_FD, /* gets a struct step_evidence when the step has ended */
    SUPERVISOR_FDS
};

struct supervisor {
    int listener, alarm; /* until it has started */
    int port;            /* 0 if none was free */
    pid_t pid;           /* 0 if it does not run */
    int channel;
};

/* Listens on every address, on a port of `range`; on any if that is 0-0. */
struct supervisor supervisor_listen(struct port_range range);

/* Of the request it reads the options, the key, the token, the job and the origin. With `evidence`
 * at -1, that comes back through the channel. */
void supervisor_start(struct supervisor *supervisor, const char *program,
                      const struct request *request, int evidence);

/* Tells it the status, and waits until it has ended, or kills it. True if it has left evidence in
 * the channel. */
bool supervisor_finish(const struct supervisor *supervisor, int status);

/* Sends the alarm. It neither waits nor allocates, and the socket belongs to `user`. */
void supervisor_raise_alarm(const char *host, int port, const char *token, uid_t user);

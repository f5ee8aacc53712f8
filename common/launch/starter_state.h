/* starter_state.h - what the plugin leaves for the starter, across the exec. */
#pragma once

#include "common/launch/launch.h"

#include <limits.h>
#include <sys/stat.h>

/* The starter runs as STARTER_PATH with some number. These descriptors follow from that one on. */
#define STARTER_PATH "/proc/self/fd/"
enum starter_fd { STARTER_SELF, STARTER_STATE, STARTER_HELPER, STARTER_LOG, STARTER_FDS };

/* The file at STARTER_STATE holds this, and then the request. That has no environment yet: its
 * `env` holds the values of `starter_guarded` from before any container. */
struct starter_state {
    /* A starter of another release must still find these three. */
    char version[32];
    char
        program[PATH_MAX]; /* the word that the starter took the place of; "" if it was put first */
    int by_default;

    char helper[PATH_MAX];
    struct helper_link link;
    pid_t logger; /* listens at STARTER_LOG; 0 if there is none */
    dev_t host_device;
    ino_t host_inode; /* of the root folder */
};

/* The variables that a container's hooks or its clean environment must not decide. */
enum { STARTER_GUARDED = 6 };
extern const char *const starter_guarded[STARTER_GUARDED];

/* Sends the logger a line. It never waits. */
void state_log(int socket, const char *text);

/* Waits a moment for the logger to finish, and reaps it unless `child` is 0. */
void state_end_log(int socket, pid_t child);

enum state_verdict { STATE_VALID, STATE_FOREIGN, STATE_BROKEN };

void state_encode(const struct starter_state *state, const struct request *request,
                  struct text *out);

/* With STATE_FOREIGN, only the first three members are set. Clear the request in any case. */
enum state_verdict state_decode(struct starter_state *state, struct request *request,
                                const char *bytes, size_t length);

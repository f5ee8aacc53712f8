/* descriptors.h - open descriptors, and pass them over a Unix socket. */
#pragma once

#include "common/base/process.h"

struct descriptors {
    int fds[PROCESS_MAX_FDS];
    size_t count;
};

/* Opens /dev/null for a closed stdin, stdout or stderr. Else a socket would take the number, and
 * get the output. */
bool descriptors_open_standard(void);

/* Whether the other end of a Unix socket is this user's. An abstract socket has no permissions, so
 * both ends ask. */
bool descriptors_peer_is_own(int socket);

/* Sends them with a few bytes, which must be at least one. */
bool descriptors_send(int socket, const void *bytes, size_t length, const struct descriptors *sent);

/* Like read(). What came with the bytes is in `received`, and closes on exec. */
ssize_t descriptors_receive(int socket, void *bytes, size_t size, struct descriptors *received);

void descriptors_close(struct descriptors *descriptors);

/* A file in memory that holds those bytes, to be read from its start; or -1. It closes on exec. */
int descriptors_make_file(const char *name, const void *bytes, size_t length);

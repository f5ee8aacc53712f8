/* spawn.h - start a watcher that outlives the caller. */
#pragma once

#include "agent/watch/messages.h"

#include <sys/types.h>

/* `listener` may be -1. Returns the watcher's ID, having announced it on `exits_fd`, or else -1. */
pid_t watcher_spawn(char *program, const struct request *request, const struct watch_orders *orders,
                    int exits_fd, int listener);

/* Appends the variables of `env`, less those by which a process would be taken for a task. */
void watch_environment(char *const *env, struct strlist *out);

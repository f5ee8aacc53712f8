/* rank.h - from a fresh child to the user's program. */
#pragma once

#include "common/launch/link.h"
#include "common/launch/request.h"
#include "tools/run/run.h"

/* Runs the agent and binds the process. Returns 0 with the program's environment in `env`, or
 * else the status to exit with, the cause having been printed. */
int rank_prepare(const struct run *run, long local_id, const struct step_sockets *sockets,
                 struct strlist *env);

/* The shell's status for a program that could not be started with that errno. */
int rank_exec_status(int error);

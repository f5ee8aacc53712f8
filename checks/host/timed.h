/* timed.h - time the link between two nodes, one direction after the other. */
#pragma once

#include "checks/host/execution.h"

/* Both nodes call this. Each answers with the rate at which it received. */
void timed_run(struct execution *execution);

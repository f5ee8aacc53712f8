/* reachability.h - tell a node that is late from one that is cut off, by connecting to it. */
#pragma once

#include "agent/coordinator/node_table.h"
#include "common/base/worker.h"

enum { REACH_MAX_NODES = 32 };

/* Starts zeroed. */
struct reach_tests {
    struct reach_test {
        size_t node;
        struct worker *worker;
        int error; /* once the worker is done */
    } missing[REACH_MAX_NODES], control;
    size_t count;
};

/* Connects to the first of the missing nodes, and to one that has come, if there is one. */
void reach_tests_start(struct reach_tests *tests, const struct node_table *node_table, int port);

/* Whether the node that has come has answered, which shows that silence is not normal here. */
bool reach_tests_are_valid(struct reach_tests *tests);

/* EINPROGRESS; or the errno value of a node that is cut off; or 0 if there is no sign of that. */
int reach_test_result(struct reach_test *test);

void reach_tests_clear(struct reach_tests *tests);

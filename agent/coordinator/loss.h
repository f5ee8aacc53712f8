/* loss.h - the words for nodes that are late, lost, or cut off from rank 0. */
#pragma once

#include "agent/coordinator/node_table.h"

void loss_print_wait(const struct strlist *nodes, const char *what, int seconds);

/* For the nodes that are marked as lost. */
void loss_report_lost(struct node_table *node_table);

void loss_report_overdue(struct node_table *node_table, const struct strlist *nodes,
                         const char *what, double seconds);

/* Whether a connection to a third node, where nobody listens, got further than one to rank 0 that
 * ended in `coordinator_error`. A firewall may refuse too. */
bool loss_is_answer(int third_error, int coordinator_error);

/* `nodes` cannot connect to rank 0's `port`, while `others`, not counting rank 0's own, can.
 * `third_answers` if one of them gets through to that port on another node. */
void loss_report_unreachable(struct node_table *node_table, const struct strlist *nodes,
                             size_t others, bool third_answers, int port, int error);

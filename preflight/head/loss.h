/* loss.h - the words for nodes that are late, lost, or cut off from rank 0. */
#ifndef DDP_PREFLIGHT_HEAD_LOSS_H
#define DDP_PREFLIGHT_HEAD_LOSS_H

#include "preflight/head/roster.h"

void loss_print_wait(const struct strlist *nodes, const char *what, int seconds);

/* For the nodes that are marked as lost. */
void loss_report_lost(struct roster *roster);

void loss_report_overdue(struct roster *roster, const struct strlist *nodes, const char *what,
                         double seconds);

/* `nodes` cannot connect to rank 0's `port`, while `others`, not counting rank 0's own, can. */
void loss_report_unreachable(struct roster *roster, const struct strlist *nodes, size_t others,
                             int port, int error);

#endif

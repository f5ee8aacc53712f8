/* layout.h - the step as a whole: its shape, each node's plan, and how both are shown. */
#pragma once

#include "agent/coordinator/master.h"
#include "common/findings/report.h"
#include "common/launch/program.h"

struct layout {
    struct launch_mode_input launch;
    struct program program;
    struct launch_mode launch_mode;
    long tasks_per_node; /* 0 if nodes differ */
    long gpus;           /* in all */
    size_t *order;       /* the nodes by node rank, which follows their first ranks */
};

/* From what has come so far; a node that is missing is taken to be like the others. A step that
 * `joins` a wider world gets what --ddp-env=none would give it. */
struct layout layout_describe(const struct node_table *node_table, bool joins);
void layout_clear(struct layout *layout);

/* Appends the findings of advice.h, and sees that the check can run in spite of a warning. Notes
 * in `facts` what the supervisor needs to judge a launcher that it sees running. */
void layout_advise(const struct layout *layout, struct master *master, struct step_facts *facts);

void layout_send_plans(const struct layout *layout, struct connections *connections,
                       const struct master *master);

/* Fills in the report's ranks, which borrow from the node table. */
void layout_report_ranks(const struct layout *layout, const struct node_table *node_table,
                         struct report *report);

/* For --ddp-explain, once the report has its ranks. */
void layout_explain(const struct layout *layout, const struct report *report,
                    const struct master *master);

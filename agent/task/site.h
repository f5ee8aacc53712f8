/* site.h - settings that are valid, but do not fit this node. */
#pragma once

#include "agent/task/task.h"
#include "common/findings/findings.h"

/* Takes them out of the task's options, so that the step runs without them. Call it once, before
 * any thread starts. */
void site_review(struct task *task);

/* Moves the warnings of that review to `findings`. */
void site_take_findings(struct findings *findings);

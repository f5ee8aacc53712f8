/* report_name.h - the patterns in a report's name, which are those of srun's --output. */
#pragma once

#include "common/launch/request.h"

/* A new string: the request's report= with its patterns replaced. The report is rank 0's, so `node`
 * and its number are that rank's. An unknown pattern stays as it is, as with Slurm. */
NEVER_NULL char *report_name(const struct request *request, const char *node, long node_number);

/* For rank 0's request: the same as an absolute path, or NULL if it wants no report. */
char *report_path(const struct request *request);

/* The first pattern in `name` that stands for nothing, or NULL. */
const char *report_name_unknown_pattern(const char *name);

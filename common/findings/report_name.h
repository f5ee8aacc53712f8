/* report_name.h - where a step's reports go. Their names take the patterns of srun --output. */
#pragma once

#include "common/launch/request.h"

/* A step writes both, if they differ. */
enum report_owner { REPORT_OF_SITE, REPORT_OF_USER, REPORT_OWNERS };

/* A new string, or NULL if there is no such report. */
char *report_name(const struct request *request, enum report_owner owner);

/* The same as an absolute path; also NULL if the report is never written. */
char *report_path(const struct request *request, enum report_owner owner);

/* Where the first pattern starts that stands for nothing, and so is left as it is; or NULL. */
const char *report_name_unknown_pattern(const char *name);

bool report_is_on_fuse(const char *path);

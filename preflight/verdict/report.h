/* report.h - the JSON file of --ddp-report. docs/report.md describes the format. */
#ifndef DDP_PREFLIGHT_VERDICT_REPORT_H
#define DDP_PREFLIGHT_VERDICT_REPORT_H

#include "preflight/verdict/verdict.h"

enum { REPORT_SCHEMA = 1 };

/* As the report names it. */
const char *report_level_name(enum check_level level);

json_t *report_build(const struct task *task, const struct verdict *verdict);

/* A new string: `pattern` with %j, %s and %% replaced. */
char *report_path(const char *pattern, const char *job, const char *step);

/* Replaces the file in one step. Returns 0 or an errno value. */
int report_write(const char *path, const json_t *report);

/* All three, if the task wants a report; a failure is only a warning. It can block. */
void report_save(const struct task *task, const struct verdict *verdict);

#endif

/* command.h - the subcommands of ddp-doctor, and what they share. */
#pragma once

#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/findings/findings.h"

#include <jansson.h>

/* Each takes the arguments from its own name on, and returns the exit status. */
int doctor_checkup(int argc, char **argv); /* has no name: its first argument is "" */
int doctor_drain(int argc, char **argv);
int doctor_job(int argc, char **argv);
int doctor_node(int argc, char **argv);
int doctor_plan(int argc, char **argv);
int doctor_restart(int argc, char **argv);
int doctor_report(int argc, char **argv);

/* Prints an error, made safe for a terminal, and returns STATUS_REFUSED. */
int doctor_refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* doctor_refuse() for the ':' or '?' of getopt_long(), whose option string starts with ':'. */
int doctor_refuse_option(int result, char **argv);

/* Prints the document, and consumes it. */
void doctor_print_json(json_t *document);

/* Prints `cells`, row by row, in aligned columns. */
void doctor_print_table(const struct strlist *cells, size_t columns);

/* Errors come first, so that the first line can serve as the reason for a drain. */
void doctor_print_findings(const struct findings *findings, const struct strlist *notes);

/* Reads a whole file, or standard input if `path` is NULL, and never waits for a named pipe to be
 * opened. Returns 0, with `out->data` a string, or an errno value. */
int doctor_read_file(const char *path, size_t limit, struct text *out);

/* A new string: `name`, taken as relative to the folder of `file` unless it is absolute. */
NEVER_NULL char *doctor_path_beside(const char *file, const char *name);

/* A new string: the folder of the programs that go with that plugin, or with this program. */
NEVER_NULL char *doctor_helpers_near(const char *file);

/* A new string: the plugin that was installed with this program. */
NEVER_NULL char *doctor_installed_plugin(void);

/* A new string: this node's name in Slurm. */
NEVER_NULL char *doctor_node_name(void);

/* Removes the variables of a surrounding job or epilog, which would steer the checks. */
void doctor_leave_job(void);

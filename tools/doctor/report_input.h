/* report_input.h - find reports and logged findings in files and folders. */
#pragma once

#include "tools/doctor/tally.h"

/* Counts a file, or all below a folder; "-" is standard input. For each file that cannot be counted
 * it prints an error, and appends an object with "file" and "message" to `errors`. */
void report_input_read(struct tally *tally, const char *path, json_t *errors);

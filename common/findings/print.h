/* print.h - all that the user reads: lines on stderr that start with "ddp:". */
#pragma once

#include "common/findings/findings.h"

/* Prints "ddp: " and the text, made printable. */
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same with the time at its end, for what is read hours later. */
void print_timed(const char *format, ...) PRINTF_LIKE(1, 2);

/* A new string of whole lines: warnings, then errors, a few of each kind, each with its cure, and
 * one --exclude= for them all. It leaves out what the policy does not show. */
char *print_format_findings(const struct findings *findings);
void print_findings(const struct findings *findings);

/* Appends the nodes that the errors blame. */
void print_blamed_nodes(const struct findings *findings, struct strlist *nodes);

/* The message of the first error that blames a node, or "". */
const char *print_cause(const struct findings *findings);

/* Set where a spare may take over, so that nobody is told to run again. */
extern bool print_expects_spare;

/* A wait that the user is told about after five seconds, and then every minute. A step that did
 * not ask for the check is not told of the first. */
struct notice {
    double started, due;
};

struct notice notice_start(void);

/* The seconds waited so far if it is time to say so, or else 0. */
int notice_due(struct notice *notice);

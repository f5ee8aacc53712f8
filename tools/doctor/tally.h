/* tally.h - sum up reports by node. A report is its job's word, and may hold anything. */
#pragma once

#include "tools/doctor/floors.h"

#include <jansson.h>

struct tally;

struct tally *tally_create(void);
void tally_destroy(struct tally *tally);

/* Counts a report, or returns why it is not one that can be counted. */
const char *tally_add(struct tally *tally, const json_t *report);

const struct floors *tally_floors(const struct tally *tally);

/* A new object: "reports", "verdicts", "outcomes", "nodes" and perhaps "floor", as
 * docs/ddp-doctor.md has it. Every count is of reports, not of findings, and all text is printable.
 */
json_t *tally_summary(const struct tally *tally);

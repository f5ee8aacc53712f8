/* tally.h - sum up reports by node. A report is its job's word, and may hold anything. */
#pragma once

#include "tools/doctor/floors.h"

#include <jansson.h>

struct tally;

/* It passes over all from before `since`, a time in the reports' form or "". */
struct tally *tally_create(const char *since);
void tally_destroy(struct tally *tally);

/* Counts a report or a logged finding, or returns why it is neither. `owner` is the user of a
 * report that names none, or -1. */
const char *tally_add(struct tally *tally, const json_t *entry, long owner);

const struct floors *tally_floors(const struct tally *tally);

/* A new object, as ddp-doctor(1) describes it. All its text is printable. */
json_t *tally_summary(const struct tally *tally);

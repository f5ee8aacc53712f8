/* floors.h - suggest a value for min_busbw, from the reports of healthy steps. */
#pragma once

#include "common/findings/report.h"

/* Start with all zeros. */
struct floors {
    struct floor_group *groups;
    size_t count;
};

/* Passes over a report unless its verdict is "pass" and it has the rate that min_busbw is held
 * against. A report is its job's word, and may hold anything. */
void floors_add(struct floors *floors, const struct report *report);

/* A new object with "min_busbw", "reports" and "groups"; NULL if no report had the rate. */
json_t *floors_to_json(const struct floors *floors);

/* Prints nothing if no report had the rate. */
void floors_print(const struct floors *floors);

void floors_clear(struct floors *floors);

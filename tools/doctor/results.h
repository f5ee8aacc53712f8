/* results.h - what the checks of an installation found, and how it is printed. */
#pragma once

#include "common/base/alloc.h"

#include <jansson.h>
#include <stdbool.h>

enum result_status { RESULT_OK, RESULT_SKIPPED, RESULT_WARNING, RESULT_PROBLEM };

struct result {
    enum result_status status;
    const char *check; /* its name, a literal */
    char *message;
    char *cure; /* or NULL */
};

/* Starts zeroed. */
struct results {
    struct result *items;
    size_t count;
};

void results_add(struct results *results, enum result_status status, const char *check,
                 const char *format, ...) PRINTF_LIKE(4, 5);

/* Says how to mend what was added last. */
void results_cure(struct results *results, const char *format, ...) PRINTF_LIKE(2, 3);

size_t results_count(const struct results *results, enum result_status status);
void results_print(const struct results *results);
json_t *results_to_json(const struct results *results);
void results_clear(struct results *results);

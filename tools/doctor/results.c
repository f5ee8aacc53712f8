/* results.c - what the checks of an installation found, and how it is printed. */
#include "tools/doctor/results.h"

#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const status_names[] = {"ok", "skipped", "warning", "problem"};

void results_add(struct results *results, enum result_status status, const char *check,
                 const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = text_make_printable(must_vformat(format, args));
    va_end(args);
    results->items = must_grow(results->items, results->count, sizeof(*results->items));
    results->items[results->count++] = (struct result){status, check, message, NULL};
}

void results_cure(struct results *results, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    results->items[results->count - 1].cure = text_make_printable(must_vformat(format, args));
    va_end(args);
}

size_t results_count(const struct results *results, enum result_status status)
{
    size_t count = 0;
    for (size_t i = 0; i < results->count; i++)
        count += results->items[i].status == status;
    return count;
}

void results_print(const struct results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        const struct result *result = &results->items[i];
        printf("%-8s %-10s %s\n", status_names[result->status], result->check, result->message);
        if (result->cure)
            printf("%-19s -> %s\n", "", result->cure);
    }
    size_t problems = results_count(results, RESULT_PROBLEM);
    size_t warnings = results_count(results, RESULT_WARNING);
    printf("\n%zu problem%s, %zu warning%s\n", problems, text_plural((long)problems), warnings,
           text_plural((long)warnings));
}

json_t *results_to_json(const struct results *results)
{
    json_t *checks = json_array();
    for (size_t i = 0; i < results->count; i++) {
        const struct result *result = &results->items[i];
        json_array_append_new(checks, json_pack("{ss ss ss ss?}", "name", result->check, "status",
                                                status_names[result->status], "message",
                                                result->message, "cure", result->cure));
    }
    return json_pack("{ss sI sI so}", "version", PACKAGE_VERSION, "problems",
                     (json_int_t)results_count(results, RESULT_PROBLEM), "warnings",
                     (json_int_t)results_count(results, RESULT_WARNING), "checks", checks);
}

void results_clear(struct results *results)
{
    for (size_t i = 0; i < results->count; i++) {
        free(results->items[i].message);
        free(results->items[i].cure);
    }
    free(results->items);
    *results = (struct results){0};
}

/* strlist.h - a list of strings that serves as an argv or an environment. */
#pragma once

#include "common/base/alloc.h"

#include <stdbool.h>

/* Starts zeroed and owns its strings. Once anything is added, `items` ends with NULL. */
struct strlist {
    char **items;
    size_t count;
};

void strlist_add(struct strlist *list, const char *item);
void strlist_addf(struct strlist *list, const char *format, ...) PRINTF_LIKE(2, 3);
void strlist_add_all(struct strlist *list, const struct strlist *items);

/* Adds the non-empty parts of `text` between any of `separators`. NULL has no parts. */
void strlist_split(struct strlist *list, const char *text, const char *separators);

NEVER_NULL char *strlist_join(const struct strlist *list, const char *separator);

/* The first position of `item`, or -1. */
long strlist_find(const struct strlist *list, const char *item);
bool strlist_has(const struct strlist *list, const char *item);
void strlist_clear(struct strlist *list);

/* For qsort() of an array of strings. */
int strlist_compare(const void *left, const void *right);

/* The value of `name` in a NULL-ended list of NAME=VALUE, or NULL. `env` may be NULL. */
const char *env_get(char *const *env, const char *name);

/* Its value if that is a whole number from 0 to `max`, or else `otherwise`. */
long env_number(char *const *env, const char *name, long max, long otherwise);

/* Sets `name` in a list of NAME=VALUE; a NULL `value` removes it. */
void env_set(struct strlist *env, const char *name, const char *value);

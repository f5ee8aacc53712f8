/* json.h - forgiving access to Jansson objects: a missing or mistyped member reads as nothing. */
#pragma once

#include "common/base/strlist.h"

#include <jansson.h>

/* A string member, or "". */
NEVER_NULL const char *json_text(const json_t *object, const char *key);

/* An integer member that fits an int, or `otherwise`. */
int json_int(const json_t *object, const char *key, int otherwise);

/* A numeric member, or 0. */
double json_double(const json_t *object, const char *key);

/* A JSON string of any bytes, made printable. */
json_t *json_of_text(const char *text);

/* Writes `json` to the debug log, after `label`. */
void json_debug(const char *label, const json_t *json);

json_t *json_of_strlist(const struct strlist *list);
void json_to_strlist(const json_t *array, struct strlist *list);

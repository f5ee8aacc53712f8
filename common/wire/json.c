/* json.c - forgiving access to Jansson objects. */
#include "common/base/debug.h"
#include "common/base/text.h"
#include "common/wire/json.h"

#include <limits.h>
#include <stdlib.h>

const char *json_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int json_int(const json_t *object, const char *key, int otherwise)
{
    const json_t *member = json_object_get(object, key);
    json_int_t value = json_integer_value(member);
    return json_is_integer(member) && value >= INT_MIN && value <= INT_MAX ? (int)value : otherwise;
}

double json_double(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

json_t *json_of_text(const char *text)
{
    char *printable = text_make_printable(must_strdup(text));
    json_t *string = json_string(printable);
    free(printable);
    return string;
}

json_t *json_of_strlist(const struct strlist *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_of_text(list->items[i]));
    return array;
}

void json_to_strlist(const json_t *array, struct strlist *list)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item)
            strlist_add(list, item);
    }
}

void json_debug(const char *label, const json_t *json)
{
    char *text = debug_is_on() ? json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(4)) : NULL;
    if (text)
        debug_log("%s %s", label, text);
    free(text);
}

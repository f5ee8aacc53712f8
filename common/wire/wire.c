/* wire.c - structs to JSON and back, by a table of their members. */
#include "common/wire/json.h"
#include "common/wire/wire.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Shared by all decoded strings that are empty, as most are. */
static const char empty[] = "";

static json_int_t integer_at(const struct wire_field *field, const void *at)
{
    if (field->kind == WIRE_INT)
        return *(const int *)at;
    if (field->kind == WIRE_UNSIGNED)
        return (json_int_t) * (const unsigned *)at;
    return *(const long *)at;
}

static const char *text_at(const struct wire_field *field, const void *at)
{
    const char *text = field->kind == WIRE_CHARS ? at : *(const char *const *)at;
    return text ? text : empty;
}

static bool has_default(const struct wire_field *field, const void *at)
{
    switch (field->kind) {
    case WIRE_BOOL:
        return !*(const bool *)at;
    case WIRE_DOUBLE:
        return *(const double *)at == 0 || !isfinite(*(const double *)at);
    case WIRE_STRING:
    case WIRE_CHARS:
        return !*text_at(field, at);
    case WIRE_STRLIST:
        return ((const struct strlist *)at)->count == 0;
    case WIRE_STRUCT:
        return false;
    default:
        return integer_at(field, at) == field->unset;
    }
}

static json_t *encode_value(const struct wire_field *field, const void *at)
{
    switch (field->kind) {
    case WIRE_BOOL:
        return json_boolean(*(const bool *)at);
    case WIRE_DOUBLE:
        return json_real(has_default(field, at) ? 0 : *(const double *)at);
    case WIRE_STRING:
    case WIRE_CHARS:
        return json_of_text(text_at(field, at));
    case WIRE_STRLIST:
        return json_of_strlist(at);
    case WIRE_STRUCT:
        return wire_encode(field->type, at);
    default:
        return field->names ? json_string(field->names[integer_at(field, at)])
                            : json_integer(integer_at(field, at));
    }
}

/* NULL to leave it out. */
static json_t *encode_field(const struct wire_field *field, const char *owner)
{
    const void *at = owner + field->offset;
    size_t count = field->count_offset ? *(const size_t *)(owner + field->count_offset) : 0;
    if (field->if_default != WIRE_KEEP && (field->count_offset ? !count : has_default(field, at)))
        return field->if_default == WIRE_NULL ? json_null() : NULL;
    if (field->count_offset) {
        json_t *array = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append_new(array, encode_value(field, *(char *const *)at + i * field->size));
        return array;
    }
    json_t *json = encode_value(field, at);
    if (field->if_default == WIRE_KEEP || !json_is_object(json) || json_object_size(json) > 0)
        return json;
    json_decref(json);
    return NULL;
}

json_t *wire_encode(const struct wire_type *type, const void *value)
{
    if (type->encode)
        return type->encode(value);
    json_t *json = type->is_row ? json_array() : json_object();
    for (size_t i = 0; i < type->field_count; i++) {
        json_t *member = encode_field(&type->fields[i], value);
        if (type->is_row)
            json_array_append_new(json, member ? member : json_null());
        else if (member)
            json_object_set_new_nocheck(json, type->fields[i].key, member);
    }
    return json;
}

static json_int_t decode_integer(const struct wire_field *field, const json_t *json)
{
    for (size_t i = 0; field->names && json_is_string(json) && field->names[i]; i++)
        if (strcmp(field->names[i], json_string_value(json)) == 0)
            return (json_int_t)i;
    json_int_t value = json_integer_value(json);
    bool fits;
    if (field->kind == WIRE_INT)
        fits = value >= INT_MIN && value <= INT_MAX;
    else if (field->kind == WIRE_UNSIGNED)
        fits = value >= 0 && value <= UINT_MAX;
    else
        fits = field->kind == WIRE_LONG || value >= 0;
    return json_is_integer(json) && fits && !field->names ? value : field->unset;
}

static void decode_value(const struct wire_field *field, const json_t *json, void *at)
{
    const char *text = json_is_string(json) ? json_string_value(json) : empty;
    switch (field->kind) {
    case WIRE_BOOL:
        *(bool *)at = json_is_true(json);
        break;
    case WIRE_INT:
    case WIRE_UNSIGNED:
        *(unsigned *)at = (unsigned)decode_integer(field, json);
        break;
    case WIRE_LONG:
    case WIRE_SIZE:
        *(long *)at = (long)decode_integer(field, json);
        break;
    case WIRE_DOUBLE:
        *(double *)at = json_number_value(json);
        break;
    case WIRE_STRING:
        *(const char **)at = *text ? must_strdup(text) : empty;
        break;
    case WIRE_CHARS:
        snprintf(at, field->size, "%s", text);
        break;
    case WIRE_STRLIST:
        json_to_strlist(json, at);
        break;
    case WIRE_STRUCT:
        wire_decode(field->type, json, at);
    }
}

static void decode_field(const struct wire_field *field, const json_t *json, char *owner)
{
    size_t count = json_array_size(json);
    if (!field->count_offset) {
        decode_value(field, json, owner + field->offset);
    } else if (count > 0) {
        char *items = must_calloc(count, field->size);
        *(char **)(owner + field->offset) = items;
        *(size_t *)(owner + field->count_offset) = count;
        for (size_t i = 0; i < count; i++)
            decode_value(field, json_array_get(json, i), items + i * field->size);
    }
}

void wire_decode(const struct wire_type *type, const json_t *json, void *value)
{
    memset(value, 0, type->size);
    if (type->decode)
        type->decode(json, value);
    for (size_t i = 0; i < type->field_count; i++) {
        const json_t *member =
            type->is_row ? json_array_get(json, i) : json_object_get(json, type->fields[i].key);
        decode_field(&type->fields[i], member, value);
    }
}

void wire_copy(const struct wire_type *type, const void *from, void *to)
{
    json_t *json = wire_encode(type, from);
    wire_decode(type, json, to);
    json_decref(json);
}

static void clear_value(const struct wire_field *field, void *at)
{
    if (field->kind == WIRE_STRING && *(char **)at != empty)
        free(*(char **)at);
    else if (field->kind == WIRE_STRLIST)
        strlist_clear(at);
    else if (field->kind == WIRE_STRUCT)
        wire_clear(field->type, at);
}

void wire_clear(const struct wire_type *type, void *value)
{
    if (type->clear)
        type->clear(value);
    for (size_t f = 0; f < type->field_count; f++) {
        const struct wire_field *field = &type->fields[f];
        char *at = (char *)value + field->offset;
        if (!field->count_offset) {
            clear_value(field, at);
            continue;
        }
        for (size_t i = 0; i < *(size_t *)((char *)value + field->count_offset); i++)
            clear_value(field, *(char **)at + i * field->size);
        free(*(char **)at);
    }
    memset(value, 0, type->size);
}

static json_t *encode_opaque(const void *value)
{
    return json_incref(*(json_t *const *)value);
}

static void decode_opaque(const json_t *json, void *value)
{
    *(json_t **)value = json_incref((json_t *)json);
}

static void clear_opaque(void *value)
{
    json_decref(*(json_t **)value);
}

const struct wire_type wire_opaque = {sizeof(json_t *), .encode = encode_opaque,
                                      .decode = decode_opaque, .clear = clear_opaque};

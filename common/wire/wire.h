/* wire.h - structs to JSON and back, by a table of their members.
 *
 *     #define WIRE_OWNER struct point
 *     WIRE_TYPE(point_type, WIRE(x), WIRE(y, .unset = -1), WIRE(label));
 *     #undef WIRE_OWNER
 *
 * A member's name is its key and its C type chooses its JSON type, so neither can be mistyped. A
 * member that has its default (0, false, "" or an empty list) is left out; one that is missing or
 * malformed decodes to that default, and unknown keys are ignored. */
#pragma once

#include "common/base/strlist.h"

#include <jansson.h>

enum wire_kind {
    WIRE_BOOL,
    WIRE_INT,
    WIRE_UNSIGNED, /* also an enum; with `names`, it travels by name */
    WIRE_LONG,
    WIRE_SIZE,
    WIRE_DOUBLE,
    WIRE_STRING, /* NULL is sent as "", and none is NULL after decoding */
    WIRE_CHARS,  /* an array, which cuts what is too long */
    WIRE_STRLIST,
    WIRE_STRUCT,
};

/* What is written for a member that has its default. */
enum wire_default { WIRE_OMIT, WIRE_KEEP, WIRE_NULL };

struct wire_field {
    const char *key;
    enum wire_kind kind;
    size_t offset, size;
    const struct wire_type *type; /* of a struct */
    size_t count_offset;          /* of the size_t that counts an array; 0 if it is none */
    long unset;                   /* the default of an integer */
    const char *const *names;     /* of an enum's values, ended by NULL */
    enum wire_default if_default;
};

struct wire_type {
    size_t size;
    const struct wire_field *fields;
    size_t field_count;
    bool is_row; /* an array in the order of the fields, which is much quicker to read */
    /* For a type that has a form of its own, in place of fields. `encode` may return NULL to leave
     * the member out, and `decode` gets a zeroed value and JSON that may be NULL. */
    json_t *(*encode)(const void *value);
    void (*decode)(const json_t *json, void *value);
    void (*clear)(void *value);
};

/* clang-format off */
#define WIRE_KIND_OF(value) _Generic(&(value),                                              \
    bool *: WIRE_BOOL, int *: WIRE_INT, unsigned *: WIRE_UNSIGNED, long *: WIRE_LONG,       \
    size_t *: WIRE_SIZE, double *: WIRE_DOUBLE, const char **: WIRE_STRING,                 \
    char **: WIRE_STRING, char (*)[sizeof(value)]: WIRE_CHARS, struct strlist *: WIRE_STRLIST)

#define WIRE_MEMBER(member) (((WIRE_OWNER *)0)->member)
#define WIRE_PLACE(member, value) \
    .key = #member, .offset = offsetof(WIRE_OWNER, member), .size = sizeof(WIRE_MEMBER(value))

/* Further arguments set members of the field. */
#define WIRE(member, ...) \
    {WIRE_PLACE(member, member), .kind = WIRE_KIND_OF(WIRE_MEMBER(member)), __VA_ARGS__}
#define WIRE_NESTED(member, nested, ...) \
    {WIRE_PLACE(member, member), .kind = WIRE_STRUCT, .type = &(nested), __VA_ARGS__}

/* `member` points to plain values, or to structs. `count` is a size_t further on in the owner. */
#define WIRE_ARRAY(member, count, ...) \
    {WIRE_PLACE(member, member[0]), .kind = WIRE_KIND_OF(WIRE_MEMBER(member[0])), \
     .count_offset = offsetof(WIRE_OWNER, count), __VA_ARGS__}
#define WIRE_NESTED_ARRAY(member, count, nested, ...) \
    {WIRE_PLACE(member, member[0]), .kind = WIRE_STRUCT, .type = &(nested), \
     .count_offset = offsetof(WIRE_OWNER, count), __VA_ARGS__}

#define WIRE_TYPE(name, ...) WIRE_TYPE_AS(name, false, __VA_ARGS__)
#define WIRE_ROW_TYPE(name, ...) WIRE_TYPE_AS(name, true, __VA_ARGS__)
#define WIRE_TYPE_AS(name, row, ...) \
    const struct wire_type name = { \
        .is_row = row, .size = sizeof(WIRE_OWNER), \
        .fields = (const struct wire_field[]){__VA_ARGS__}, \
        .field_count = COUNT_OF(((const struct wire_field[]){__VA_ARGS__}))}
/* clang-format on */

/* A new reference. Text is made printable. */
json_t *wire_encode(const struct wire_type *type, const void *value);

/* Overwrites `value`, which then owns all that it points to. NULL gives the defaults. */
void wire_decode(const struct wire_type *type, const json_t *json, void *value);

/* Overwrites `to` with a copy that owns all that it points to. */
void wire_copy(const struct wire_type *type, const void *from, void *to);

/* Frees what a zeroed or decoded value owns, and zeroes it. */
void wire_clear(const struct wire_type *type, void *value);

/* A `json_t *` that is passed on unread. */
extern const struct wire_type wire_opaque;

/* hostlist.c - Slurm's node lists, for the programs that do not link libslurm. */
#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MAX_DIGITS 9

/* Reads a number at `*at` and moves past it. */
static bool take_number(const char **at, long *value, int *width)
{
    size_t digits = strspn(*at, DIGITS);
    if (digits == 0 || digits > MAX_DIGITS)
        return false;
    *value = strtol(*at, NULL, 10);
    *width = (int)digits;
    *at += digits;
    return true;
}

/* Expands the pattern from `at` to `end`, after the `length` bytes that `name` holds so far. */
static bool expand_one(char *name, size_t length, const char *at, const char *end,
                       struct strlist *names)
{
    for (; at < end && *at != '['; at++) {
        if (*at == ']' || length >= HOSTLIST_MAX_NAME)
            return false;
        name[length++] = *at;
    }
    if (at == end) {
        if (length == 0 || length > HOSTLIST_MAX_NAME || names->count >= HOSTLIST_MAX_NAMES)
            return false;
        strlist_addf(names, "%.*s", (int)length, name);
        return true;
    }
    const char *close = memchr(at, ']', (size_t)(end - at));
    if (!close || length >= HOSTLIST_MAX_NAME)
        return false;
    while (at < close) {
        long first, last;
        int width, unused;
        at++;
        if (!take_number(&at, &first, &width))
            return false;
        last = first;
        if (*at == '-' && (at++, !take_number(&at, &last, &unused)))
            return false;
        if (last < first || (at < close && *at != ','))
            return false;
        for (long number = first; number <= last; number++) {
            int added = snprintf(name + length, MAX_DIGITS + 1, "%0*ld", width, number);
            if (!expand_one(name, length + (size_t)added, close + 1, end, names))
                return false;
        }
    }
    return true;
}

bool hostlist_expand(const char *list, struct strlist *names)
{
    char name[HOSTLIST_MAX_NAME + MAX_DIGITS + 1];
    while (*list) {
        const char *end = list;
        for (bool inside = false; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        if (!expand_one(name, 0, list, end, names))
            return false;
        list = end + (*end == ',');
    }
    return true;
}

/* A name as a prefix and the number that ends it; `width` is 0 if none does. */
struct numbered {
    const char *name;
    int prefix, width;
    long number;
};

static struct numbered split_name(const char *name)
{
    int length = (int)strlen(name), width = 0;
    while (width < length && width < MAX_DIGITS && isdigit((unsigned char)name[length - width - 1]))
        width++;
    return (struct numbered){name, length - width, width, strtol(name + length - width, NULL, 10)};
}

static int compare_prefixes(const struct numbered *a, const struct numbered *b)
{
    int order = memcmp(a->name, b->name, (size_t)(a->prefix < b->prefix ? a->prefix : b->prefix));
    if (order)
        return order;
    if (a->prefix != b->prefix)
        return a->prefix - b->prefix;
    return !!a->width - !!b->width;
}

static int compare_names(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    int order = compare_prefixes(a, b);
    if (order)
        return order;
    if (a->width != b->width)
        return a->width - b->width;
    return (int)(a->number - b->number);
}

/* Whether a range that starts at `first` and has reached `last` goes on with `next`. */
static bool continues(const struct numbered *first, const struct numbered *last,
                      const struct numbered *next)
{
    return next->number == last->number + 1 &&
           next->width == snprintf(NULL, 0, "%0*ld", first->width, next->number);
}

static void append_ranges(struct text *out, const struct numbered *group, size_t count)
{
    text_printf(out, "%.*s[", group->prefix, group->name);
    for (size_t first = 0, last; first < count; first = last + 1) {
        last = first;
        while (last + 1 < count && continues(&group[first], &group[last], &group[last + 1]))
            last++;
        text_printf(out, "%s%s", first ? "," : "", group[first].name + group->prefix);
        if (last > first)
            text_printf(out, "-%s", group[last].name + group->prefix);
    }
    text_printf(out, "]");
}

char *hostlist_compress(const struct strlist *names)
{
    struct numbered *sorted = must_calloc(names->count, sizeof(*sorted));
    for (size_t i = 0; i < names->count; i++)
        sorted[i] = split_name(names->items[i]);
    qsort(sorted, names->count, sizeof(*sorted), compare_names);
    size_t count = 0;
    for (size_t i = 0; i < names->count; i++)
        if (count == 0 || compare_names(&sorted[count - 1], &sorted[i]) != 0)
            sorted[count++] = sorted[i];

    struct text out = {0};
    for (size_t first = 0, end; first < count; first = end) {
        end = first + 1;
        while (end < count && compare_prefixes(&sorted[first], &sorted[end]) == 0)
            end++;
        text_printf(&out, "%s", first ? "," : "");
        if (end - first == 1)
            text_printf(&out, "%s", sorted[first].name);
        else
            append_ranges(&out, sorted + first, end - first);
    }
    free(sorted);
    return text_take(&out);
}

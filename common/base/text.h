/* text.h - small string helpers, and a string that grows. */
#pragma once

#include "common/base/alloc.h"

#include <stdbool.h>

/* Starts zeroed. `data` is NULL until something is added; the owner frees it. */
struct text {
    char *data;
    size_t length;
    size_t capacity;
};

void text_append(struct text *text, const void *bytes, size_t length);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Hands the string to the caller and zeroes `text`. */
NEVER_NULL char *text_take(struct text *text);

/* What follows `prefix` in `text`, or NULL if it starts otherwise. */
const char *text_after(const char *text, const char *prefix);

/* A whole decimal number from `min` to `max`, with nothing around it. NULL is not a number. */
bool text_to_long(const char *text, long min, long max, long *value);

/* Replaces control characters and invalid UTF-8 with '?', which makes any string safe for a
 * terminal, a log and JSON. Returns `text`. */
char *text_make_printable(char *text);

/* Fills `secret` with 256 random bits, as hex digits. False if the kernel gives none. */
enum { SECRET_SIZE = 65 };
bool text_make_secret(char secret[SECRET_SIZE]);

/* "s" unless `count` is 1. */
const char *text_plural(long count);

/* Reads up to `limit` bytes from a descriptor into `out`. False on a read error. */
bool text_read_fd(int fd, size_t limit, struct text *out);

/* Up to `limit` bytes of a regular file as a new string, or NULL. */
char *text_read_file(const char *path, size_t limit);

/* Writes all of `bytes` to a blocking descriptor. */
bool text_write_fd(int fd, const void *bytes, size_t length);

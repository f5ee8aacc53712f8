/* alloc.h - allocation that ends the process when memory runs out.
 *
 * Not for hooks that run in slurmd or in slurmstepd itself; a task's own process may use it. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define NEVER_NULL __attribute__((returns_nonnull))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

NEVER_NULL void *must_calloc(size_t count, size_t size);
NEVER_NULL void *must_resize(void *items, size_t count, size_t size);
NEVER_NULL char *must_strdup(const char *text);
NEVER_NULL char *must_format(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL char *must_vformat(const char *format, va_list args) PRINTF_LIKE(1, 0);

/* Makes room for one more in an array of `count` items that only ever grew through this call. */
NEVER_NULL void *must_grow(void *items, size_t count, size_t size);

/* alloc.c - allocation that ends the process when memory runs out. */
#include "common/base/alloc.h"
#include "common/base/status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *present(void *memory)
{
    if (!memory) {
        dprintf(STDERR_FILENO, "ddp: error: out of memory\n");
        _exit(STATUS_FAULT);
    }
    return memory;
}

void *must_calloc(size_t count, size_t size)
{
    return present(calloc(count ? count : 1, size));
}

void *must_resize(void *items, size_t count, size_t size)
{
    return present(reallocarray(items, count ? count : 1, size));
}

void *must_grow(void *items, size_t count, size_t size)
{
    /* The capacity is the next power of two, so it needs no field of its own. */
    if (items && (count & (count - 1)))
        return items;
    return must_resize(items, count * 2, size);
}

char *must_strdup(const char *text)
{
    return present(strdup(text));
}

char *must_vformat(const char *format, va_list args)
{
    char *text;
    return present(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *must_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = must_vformat(format, args);
    va_end(args);
    return text;
}

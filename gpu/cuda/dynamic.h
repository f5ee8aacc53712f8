/* dynamic.h - fill a table of function pointers from a library opened with dlopen(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Symbols are named in full, since the vendors' headers map a plain name to whichever version is
 * newest, and an older driver lacks that. */
struct dynamic_symbol {
    const char *name;
    void *pointer; /* the address of the function pointer, which is left alone if it is missing */
    bool optional;
};

/* Returns the name of the first required symbol that the library lacks, or NULL. */
const char *dynamic_bind(void *library, const struct dynamic_symbol *symbols, size_t count);

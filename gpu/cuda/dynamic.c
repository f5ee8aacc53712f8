/* dynamic.c - fill a table of function pointers from a library opened with dlopen(). */
#include "gpu/cuda/dynamic.h"

#include <dlfcn.h>
#include <string.h>

const char *dynamic_bind(void *library, const struct dynamic_symbol *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (address)
            memcpy(symbols[i].pointer, &address, sizeof(address));
        else if (!symbols[i].optional)
            return symbols[i].name;
    }
    return NULL;
}

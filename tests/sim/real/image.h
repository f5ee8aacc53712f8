/* image.h - look into a loaded x86-64 library by its file's symbol table, and divert its calls. */
#pragma once

#include <stddef.h>

struct image {
    void *handle;     /* from dlopen() */
    char *base;       /* where it is loaded */
    const char *file; /* the file's contents */
};

/* Aborts if the library does not load, or has no symbol table. */
struct image image_load(const char *path);

/* A function, exported or not; or NULL. */
void *image_find(const struct image *image, const char *name);

/* Makes each function of the library jump to what `choose` returns for its name, unless NULL. */
void image_divert_functions(const struct image *image, void *(*choose)(const char *name));

/* Makes the library call `replacement` in place of another library's function. */
void image_divert_import(const struct image *image, const char *name, void *replacement);

/* Makes its calls of its own exported functions stay in it, whoever else has those names. */
void image_bind_to_itself(const struct image *image);

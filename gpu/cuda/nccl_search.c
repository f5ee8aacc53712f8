/* nccl_search.c - where the NCCL that the program will load may be.
 *
 * The loader's own search would put the system's before a Python environment's, and would end at
 * the first file that it finds, usable or not. PyTorch names the NCCL of its own environment in an
 * RPATH, which outranks LD_LIBRARY_PATH. */
#include "common/base/text.h"
#include "gpu/cuda/nccl_search.h"
#include "gpu/protocol.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define WHEEL "nvidia/nccl/lib/" NCCL_LIBRARY

enum { MOST_CACHE_BYTES = 16 << 20 };

/* The path stays as it is, since a link's folder is where the library looks for others. */
static void add_file(struct strlist *paths, const char *path)
{
    struct stat file, known;
    if (stat(path, &file) != 0)
        return;
    for (size_t i = 0; i < paths->count; i++)
        if (stat(paths->items[i], &known) == 0 && known.st_dev == file.st_dev &&
            known.st_ino == file.st_ino)
            return;
    strlist_add(paths, path);
}

static void add_matches(struct strlist *paths, const char *folder, const char *pattern)
{
    struct text whole = {0};
    glob_t found = {0};
    for (const char *c = folder; *c; c++)
        text_printf(&whole, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    text_printf(&whole, "/%s", pattern);
    if (glob(whole.data, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            add_file(paths, found.gl_pathv[i]);
    globfree(&found);
    free(whole.data);
}

static void add_search_path(struct strlist *paths, const char *variable, const char *pattern)
{
    struct strlist folders = {0};
    strlist_split(&folders, getenv(variable), ":");
    for (size_t i = 0; i < folders.count; i++)
        add_matches(paths, folders.items[i], pattern);
    strlist_clear(&folders);
}

static void add_preloaded(struct strlist *paths)
{
    void *library = dlopen(NCCL_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
        add_file(paths, map->l_name);
}

/* Where pip and conda put NCCL in the Python environment at `prefix`. */
static void add_environment(struct strlist *paths, const char *prefix)
{
    if (!prefix || !*prefix)
        return;
    add_matches(paths, prefix, "lib*/python3*/*-packages/" WHEEL);
    add_matches(paths, prefix, "local/lib/python3*/dist-packages/" WHEEL);
    add_matches(paths, prefix, "lib/" NCCL_LIBRARY);
}

static bool has_program(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    bool found = access(path, X_OK) == 0;
    free(path);
    return found;
}

/* Of the first python in `search`. A virtual environment's python is a link out of it, so the link
 * is not followed. */
static void add_first_python(struct strlist *paths, const char *search)
{
    struct strlist folders = {0};
    strlist_split(&folders, search, ":");
    for (size_t i = 0; i < folders.count; i++) {
        if (has_program(folders.items[i], "python") || has_program(folders.items[i], "python3")) {
            char *prefix = must_format("%s/..", folders.items[i]);
            add_environment(paths, prefix);
            free(prefix);
            break;
        }
    }
    strlist_clear(&folders);
}

static void add_python(struct strlist *paths)
{
    const char *named = getenv(PROBE_PYTHON_VARIABLE);
    add_search_path(paths, "PYTHONPATH", WHEEL);
    add_first_python(paths, named);
    add_environment(paths, getenv("VIRTUAL_ENV"));
    add_environment(paths, getenv("CONDA_PREFIX"));
    add_first_python(paths, getenv("PATH"));
    if (!getenv("VIRTUAL_ENV") && !getenv("PYTHONNOUSERSITE")) /* pip install --user */
        add_search_path(paths, "HOME", ".local/lib/python3*/site-packages/" WHEEL);
}

/* Whether PyTorch is installed beside that NCCL: among the same wheels, or in the same prefix. */
static bool serves_torch(const char *path)
{
    const char *wheel = strstr(path, "/" WHEEL);
    char *folder = must_format("%.*s", (int)((wheel ? wheel : strrchr(path, '/')) - path), path);
    struct strlist found = {0};
    add_matches(&found, folder, wheel ? "torch" : "python3*/site-packages/torch");
    bool serves = found.count > 0;
    strlist_clear(&found);
    free(folder);
    return serves;
}

/* Every format of the loader's cache holds its paths as plain strings. */
static void add_cached(struct strlist *paths)
{
    struct text cache = {0};
    int fd = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    text_read_fd(fd, MOST_CACHE_BYTES, &cache);
    close(fd);
    for (size_t at = 0; at < cache.length; at += strlen(cache.data + at) + 1) {
        const char *name = strrchr(cache.data + at, '/');
        if (cache.data[at] == '/' && strcmp(name + 1, NCCL_LIBRARY) == 0)
            add_file(paths, cache.data + at);
    }
    free(cache.data);
}

static void add_loaders_folders(struct strlist *paths)
{
    void *self = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size;
    if (!self || dlinfo(self, RTLD_DI_SERINFOSIZE, &size) != 0)
        return;
    Dl_serinfo *folders = must_calloc(1, sizeof(size) + size.dls_size);
    *folders = size;
    if (dlinfo(self, RTLD_DI_SERINFO, folders) == 0)
        for (unsigned i = 0; i < folders->dls_cnt; i++)
            add_matches(paths, folders->dls_serpath[i].dls_name, NCCL_LIBRARY);
    free(folders);
}

void nccl_search(const char *site, struct strlist *paths)
{
    struct stat status;
    if (site)
        strlist_addf(paths, "%s%s", site,
                     stat(site, &status) == 0 && S_ISDIR(status.st_mode) ? "/" NCCL_LIBRARY : "");
    add_preloaded(paths);

    const char *named = getenv(PROBE_PYTHON_VARIABLE);
    bool compiled = named && !*named;
    struct strlist python = {0};
    add_python(&python);
    for (size_t i = 0; i < python.count && !compiled; i++)
        if (serves_torch(python.items[i]))
            add_file(paths, python.items[i]);
    add_search_path(paths, "LD_LIBRARY_PATH", NCCL_LIBRARY);
    for (size_t i = 0; i < python.count; i++)
        add_file(paths, python.items[i]);
    strlist_clear(&python);

    add_cached(paths);
    add_loaders_folders(paths);
}

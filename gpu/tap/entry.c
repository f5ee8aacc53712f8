/* entry.c - what NCCL finds in the tap: the tap itself, or the profiler that it would displace.
 *
 * NCCL has room for one profiler, and our variable outranks every other way to choose it. Only the
 * program's own process knows its final library path and its container's files. So the choice is
 * made here, and NCCL's dlsym() is answered with the other profiler's own tables. */
#include "gpu/tap/page.h"
#include "gpu/tap/tap.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Before glibc 2.34, these are in a library that the program may have kept to itself. */
#pragma weak dlopen
#pragma weak dlsym

enum { LAST_VERSION = 9 }; /* some beyond those that exist */

static bool stands_aside;
static void *other;

/* Sets `choice` if that nccl.conf has one. */
static bool read_choice(const char *path, char choice[PATH_MAX])
{
    static const char key[] = TAP_VARIABLE "=";
    char line[PATH_MAX];
    bool found = false;
    FILE *file = fopen(path, "re");
    while (file && !found && fgets(line, sizeof(line), file)) {
        line[strcspn(line, "\r\n")] = '\0';
        found = strncmp(line, key, strlen(key)) == 0;
    }
    if (found)
        snprintf(choice, PATH_MAX, "%s", line + strlen(key));
    if (file)
        fclose(file);
    return found;
}

static bool is_configured(char choice[PATH_MAX])
{
    char path[PATH_MAX];
    const char *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    snprintf(path, sizeof(path), "%s/.nccl.conf", home ? home : "");
    return read_choice(named && *named ? named : path, choice) ||
           read_choice("/etc/nccl.conf", choice);
}

/* By the names that NCCL tries. */
static void *open_plugin(const char *type, const char *choice, int flags)
{
    char name[PATH_MAX];
    if (!choice || !*choice) {
        snprintf(name, sizeof(name), "libnccl-%s.so", type);
        return dlopen(name, flags);
    }
    snprintf(name, sizeof(name), "libnccl-%s-%s.so", type, choice);
    void *library = dlopen(strcmp(choice, "STATIC_PLUGIN") == 0 ? NULL : choice, flags);
    return library ? library : dlopen(name, flags);
}

static void *profiler_in(void *library, int version)
{
    char name[32];
    snprintf(name, sizeof(name), "ncclProfiler_v%d", version);
    return library ? dlsym(library, name) : NULL;
}

__attribute__((constructor)) static void choose(void)
{
    char choice[PATH_MAX] = "";
    stands_aside = true;
    if (!dlopen || !dlsym)
        return;
    bool configured = is_configured(choice);
    other = open_plugin("profiler", choice, RTLD_NOW);
    /* A configuration may name this very library. */
    if (profiler_in(other, 0))
        other = NULL;
    else if (configured || other)
        return;

    /* NCCL's last resort is a profiler within the network's plugin. */
    other = open_plugin("net", getenv("NCCL_NET_PLUGIN"), RTLD_NOW | RTLD_NOLOAD);
    for (int version = 1; version <= LAST_VERSION; version++)
        if (profiler_in(other, version))
            return;
    stands_aside = false;
    tap_make_page();
}

typedef void table(void); /* an indirect symbol must have a function's type */

static table *answer(int version, const void *own)
{
    return (table *)(stands_aside ? profiler_in(other, version) : own);
}

#define EXPORTED __attribute__((visibility("default")))
#define VERSION_OF_INTERFACE(number, own)                     \
    __attribute__((used)) static table *answer_##number(void) \
    {                                                         \
        return answer(number, own);                           \
    }                                                         \
    EXPORTED table ncclProfiler_v##number __attribute__((ifunc("answer_" #number)));

EXPORTED const char ncclProfiler_v0; /* NCCL has no such version; it marks the tap */
VERSION_OF_INTERFACE(1, NULL)
VERSION_OF_INTERFACE(2, &tap_v2)
VERSION_OF_INTERFACE(3, NULL)
VERSION_OF_INTERFACE(4, &tap_v4)
VERSION_OF_INTERFACE(5, NULL)
VERSION_OF_INTERFACE(6, NULL)
VERSION_OF_INTERFACE(7, NULL)
VERSION_OF_INTERFACE(8, NULL)
VERSION_OF_INTERFACE(9, NULL)

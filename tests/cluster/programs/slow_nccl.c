/* slow_nccl.c - preloaded, it has NCCL take four seconds to load, as from a shared file system. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

void *dlopen(const char *path, int flags)
{
    void *(*next)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");
    void *library = next(path, flags);
    if (library && path && strstr(path, "libnccl"))
        sleep(4);
    return library;
}

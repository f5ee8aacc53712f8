/* memory_guard.c - keep the probe from using up the job's memory.
 *
 * CUDA and NCCL take memory that the program itself may never need. At a cgroup's limit the kernel
 * kills some process in it, perhaps one of another step. Even if that is the probe, Slurm then
 * fails the step as out of memory. So the probe gives up just before. */
#include "probe/cuda/memory_guard.h"
#include "common/clock.h"
#include "common/strlist.h"
#include "common/text.h"
#include "probe/protocol.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARGIN_BYTES (64.0 * 1024 * 1024)
#define NO_LIMIT_BYTES 1e18        /* version 1 shows a larger number, and version 2 "max" */
#define MOST_BYTES_PER_SECOND 1e10 /* at which all probes together are taken to grow */
#define LEAST_PAUSE 0.002
#define MOST_PAUSE 0.2

/* The names in one version of cgroups. */
static const struct cgroup_files {
    const char *mark; /* before the path, in /proc/self/cgroup */
    const char *root, *limit, *usage;
    const char *cache[3]; /* in memory.stat: what the kernel can take back */
} versions[] = {
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     {"\nactive_file ", "\ninactive_file ", "\nslab_reclaimable "}},
};

static char *read_file(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    char *text = text_read_file(path, 1 << 14);
    free(path);
    return text;
}

/* 0 if the file holds no number. */
static double read_bytes(const char *folder, const char *name)
{
    char *text = read_file(folder, name);
    double bytes = text ? strtod(text, NULL) : 0;
    free(text);
    return bytes;
}

/* Lists this process's cgroup and those above it, as far as they have a limit. */
static void find_limited(const struct cgroup_files *files, struct strlist *folders)
{
    char *own = read_file("/proc/self", "cgroup");
    char *path = own ? strstr(own, files->mark) : NULL;
    if (path) {
        path += strlen(files->mark);
        path[strcspn(path, "\n")] = '\0';
    }
    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0') {
        char *folder = must_format("%s%s", files->root, path);
        double limit = read_bytes(folder, files->limit);
        if (limit > 0 && limit < NO_LIMIT_BYTES)
            strlist_add(folders, folder);
        free(folder);
    }
    free(own);
}

/* What may still be taken, before the margin. */
static double room_in(const struct cgroup_files *files, const char *folder)
{
    double limit = read_bytes(folder, files->limit);
    if (limit == 0) /* it has been lifted */
        return INFINITY;
    double room = limit - fmin(MARGIN_BYTES, limit / 4) - read_bytes(folder, files->usage);
    char *statistics = read_file(folder, "memory.stat");
    for (size_t i = 0; statistics && i < COUNT_OF(files->cache) && files->cache[i]; i++) {
        const char *line = strstr(statistics, files->cache[i]);
        if (line)
            room += strtod(line + strlen(files->cache[i]), NULL);
    }
    free(statistics);
    return room;
}

void memory_guard_run(void)
{
    for (const struct cgroup_files *files = versions; files < versions + COUNT_OF(versions);
         files++) {
        struct strlist folders = {0};
        find_limited(files, &folders);
        while (folders.count > 0) {
            double room = INFINITY;
            for (size_t i = 0; i < folders.count; i++)
                room = fmin(room, room_in(files, folders.items[i]));
            if (room < 0)
                _exit(PROBE_STATUS_NO_MEMORY);
            clock_sleep(fmin(LEAST_PAUSE + room / MOST_BYTES_PER_SECOND, MOST_PAUSE));
        }
    }
}

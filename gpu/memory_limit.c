/* memory_limit.c - the probe and the limit on the job's memory.
 *
 * CUDA and NCCL take memory that the program itself may never need. At a cgroup's limit the kernel
 * kills some process in it, perhaps one of another step. Even if that is the probe, Slurm then
 * fails the step as out of memory. So the probe is ended just before. The probe cannot see to that
 * itself, since its container may hide the cgroups. */
#include "common/base/debug.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "gpu/memory_limit.h"

#include <glob.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define MARGIN_BYTES (64.0 * 1024 * 1024)
#define NO_LIMIT_BYTES 1e18        /* version 1 shows a larger number, and version 2 "max" */
#define MOST_BYTES_PER_SECOND 1e10 /* at which all probes together are taken to grow */
#define LEAST_PAUSE 0.002
#define MOST_PAUSE 0.2

/* The names in one version of cgroups. */
static const struct cgroup_files {
    const char *mark; /* before the path, in /proc/self/cgroup */
    const char *root, *limit, *usage, *events;
    const char *cache[3]; /* in memory.stat: what the kernel can take back */
} versions[] = {
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     "memory.oom_control",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
    {"0::",
     "/sys/fs/cgroup",
     "memory.max",
     "memory.current",
     "memory.events",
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

/* A new string: the folder of this process's cgroup, or NULL if it has none of that version. */
static char *own_folder(const struct cgroup_files *files)
{
    char *own = read_file("/proc/self", "cgroup"), *folder = NULL;
    const char *line = own ? strstr(own, files->mark) : NULL;
    if (line) {
        const char *path = line + strlen(files->mark);
        folder = must_format("%s%.*s", files->root, (int)strcspn(path, "\n"), path);
    }
    free(own);
    return folder;
}

/* Lists this process's cgroup and those above it, as far as they have a limit. */
static void find_limited(const struct cgroup_files *files, struct strlist *folders)
{
    char *folder = own_folder(files);
    for (; folder && strlen(folder) > strlen(files->root); *strrchr(folder, '/') = '\0') {
        double limit = read_bytes(folder, files->limit);
        if (limit > 0 && limit < NO_LIMIT_BYTES)
            strlist_add(folders, folder);
    }
    free(folder);
}

/* The number after `label` in `text`, which may be NULL; or 0. */
static double number_after(const char *text, const char *label)
{
    const char *line = text ? strstr(text, label) : NULL;
    return line ? strtod(line + strlen(label), NULL) : 0;
}

/* The cgroups just below a folder, for globfree(). */
static glob_t list_children(const char *folder)
{
    char *pattern = must_format("%s/*/", folder);
    glob_t children = {0};
    glob(pattern, 0, NULL, &children);
    free(pattern);
    return children;
}

/* The kernel may leave a cgroup's memory.stat up to two seconds old, unless it has no children or
 * theirs are read first. Only its own file counts the cache of the children that have gone. */
static double cache_in(const struct cgroup_files *files, const char *folder)
{
    double below = 0, own = 0;
    glob_t children = list_children(folder);
    for (size_t i = 0; i < children.gl_pathc; i++)
        below += cache_in(files, children.gl_pathv[i]);
    globfree(&children);

    char *statistics = read_file(folder, "memory.stat");
    for (size_t i = 0; i < COUNT_OF(files->cache) && files->cache[i]; i++)
        own += number_after(statistics, files->cache[i]);
    free(statistics);
    return fmax(own, below);
}

/* What may still be taken before the margin, at least. */
static double room_in(const struct cgroup_files *files, const char *folder)
{
    double limit = read_bytes(folder, files->limit);
    if (limit == 0) /* it has been lifted */
        return INFINITY;
    double allowed = limit - fmin(MARGIN_BYTES, limit / 4);
    double usage = read_bytes(folder, files->usage);
    if (usage <= allowed)
        return allowed - usage;

    double cache = cache_in(files, folder);
    /* The cache may be dropped between two readings, and must not then pass for memory in use. */
    usage = fmin(usage, read_bytes(folder, files->usage));
    if (usage - cache > allowed)
        debug_log("%s holds %.0f bytes of %.0f, and %.0f are cache", folder, usage, limit, cache);
    return allowed - usage + cache;
}

static bool await_one_version(const struct cgroup_files *files, int socket)
{
    struct strlist folders = {0};
    find_limited(files, &folders);
    double room = INFINITY;
    for (bool open = folders.count > 0; open && room >= 0;) {
        room = INFINITY;
        for (size_t i = 0; i < folders.count; i++)
            room = fmin(room, room_in(files, folders.items[i]));
        double pause = fmin(LEAST_PAUSE + room / MOST_BYTES_PER_SECOND, MOST_PAUSE);
        if (room >= 0)
            open = poll(&(struct pollfd){.fd = socket}, 1, (int)(pause * 1000)) <= 0;
    }
    strlist_clear(&folders);
    return room < 0;
}

bool memory_limit_await(int socket)
{
    for (size_t version = 0; version < COUNT_OF(versions); version++)
        if (await_one_version(&versions[version], socket))
            return true;
    return false;
}

long memory_limit_kills(void)
{
    double kills = 0;
    for (size_t version = 0; version < COUNT_OF(versions); version++) {
        char *folder = own_folder(&versions[version]);
        if (!folder)
            continue;
        *strrchr(folder, '/') = '\0';
        glob_t found = list_children(folder);
        for (size_t i = 0; i < found.gl_pathc; i++) {
            char *events = read_file(found.gl_pathv[i], versions[version].events);
            kills += number_after(events, "\noom_kill ");
            free(events);
        }
        globfree(&found);
        free(folder);
    }
    return (long)kills;
}

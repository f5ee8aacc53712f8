/* cpuset.c - hwloc's bitmaps from and to lists of CPUs. */
#include "gpu_bind/cpuset.h"

#include <stdbool.h>
#include <stdlib.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

/* hwloc would read "1-" as an infinite set, and allocate for any number however large. */
static bool is_bounded(const char *list)
{
    for (char *end;; list = end + 1) {
        if (*list < '0' || *list > '9' || strtol(list, &end, 10) >= MAX_CPUS)
            return false;
        if (*end != ',' && *end != '-')
            return *end == '\0';
    }
}

hwloc_bitmap_t cpuset_create(const char *list)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    if (!set)
        abort();
    if (list && is_bounded(list))
        hwloc_bitmap_list_sscanf(set, list);
    return set;
}

char *cpuset_format(hwloc_const_bitmap_t set)
{
    size_t size = (size_t)hwloc_bitmap_list_snprintf(NULL, 0, set) + 1;
    char *list = must_calloc(size, 1);
    hwloc_bitmap_list_snprintf(list, size, set);
    return list;
}

/* cpuset.h - hwloc's bitmaps from and to lists of CPUs, such as "0-3,8". */
#pragma once

#include "common/base/alloc.h"

#include <hwloc.h>

/* A new set, for hwloc_bitmap_free(). It is empty if `list` is NULL, empty or malformed. */
NEVER_NULL hwloc_bitmap_t cpuset_create(const char *list);

NEVER_NULL char *cpuset_format(hwloc_const_bitmap_t set);

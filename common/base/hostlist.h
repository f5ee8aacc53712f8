/* hostlist.h - Slurm's node lists, such as gpu-[01-04,07],login1. */
#pragma once

#include "common/base/strlist.h"

enum { HOSTLIST_MAX_NAMES = 65536, HOSTLIST_MAX_NAME = 255 };

/* Appends the names in order. False if the list is malformed or beyond the limits above. */
bool hostlist_expand(const char *list, struct strlist *names);

/* A new string: the names sorted, without repeats, with runs of numbers as ranges. */
NEVER_NULL char *hostlist_compress(const struct strlist *names);

/* taps.h - read what the taps in the ranks' processes have recorded. */
#pragma once

#include "common/step/sight.h"
#include "gpu/tap/page.h"

struct tap {
    const struct tap_page *page; /* NULL if the process has none */
    ino_t file;                  /* a forked child has its parent's */
};

/* The page stays readable when the process has ended. */
struct tap tap_open(pid_t pid);
void tap_close(struct tap *tap);

/* The process's rank in its first communicator. */
long tap_rank(const struct tap *tap);

/* Adds its communicators to the last rank of the sight. */
void tap_describe(const struct tap *tap, struct node_sight *sight);

/* `taps` are all of the node's, and `ranks` their numbers. */
struct arrivals taps_describe_arrivals(const struct tap *taps, const long *ranks, size_t count);

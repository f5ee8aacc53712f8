/* tap_cost.c - what the tap adds to one collective: all the calls that NCCL makes to it for one.
 *
 *     ddp-bench-tap LIBDDP_TAP_SO
 *
 * Prints nanoseconds. The operations take turns, and the slowest kind to look up is among them. */
#include "common/base/clock.h"
#include "gpu/tap/tap.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLLECTIVES = 3000000, KINDS = 3 };

int main(int argc, char **argv)
{
    static const char *const functions[KINDS] = {"AllReduce", "ReduceScatter", "Reduce"};
    static const char *const types[KINDS] = {"ncclFloat32", "ncclBfloat16", "ncclInt8"};
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL, *context, *group, *handle;
    const struct profiler_v4 *tap = library ? dlsym(library, "ncclProfiler_v4") : NULL;
    int events;
    if (!tap || tap->init(&context, &events, "", 1, 1, 2, 0, NULL) != 0 || !context) {
        fprintf(stderr, "usage: ddp-bench-tap LIBDDP_TAP_SO\n");
        return EXIT_FAILURE;
    }
    double start = clock_now();
    for (uint64_t i = 0; i < COLLECTIVES; i++) {
        struct event_v4 event = {EVENT_COLLECTIVE,
                                 .call.collective = {i / KINDS, functions[i % KINDS], .count = 1024,
                                                     .type = types[i % KINDS]}};
        tap->start(context, &group, &(struct event_v4){.type = EVENT_GROUP});
        tap->start(context, &handle, &event);
        tap->stop(group);
    }
    printf("%.1f\n", (clock_now() - start) * 1e9 / COLLECTIVES);
    return EXIT_SUCCESS;
}

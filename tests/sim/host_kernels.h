/* host_kernels.h - the kernels' own source, run on the CPU. Addresses are the host's. */
#pragma once

#include "kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

struct grid {
    unsigned blocks, threads;
};

void host_fill(struct grid grid, const struct fill_args *args);
void host_verify(struct grid grid, const struct verify_args *args);
void host_peer_allreduce(struct grid grid, const struct peer_allreduce_args *args);

#ifdef __cplusplus
}
#endif

/* runtime.h - the CUDA runtime that the real libnccl gets in place of the one linked into it. */
#ifndef DDP_TESTS_SIM_REAL_RUNTIME_H
#define DDP_TESTS_SIM_REAL_RUNTIME_H

#include "tests/sim/real/image.h"

void runtime_install(const struct image *nccl);

#endif

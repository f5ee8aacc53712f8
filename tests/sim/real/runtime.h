/* runtime.h - the CUDA runtime that the real libnccl gets in place of the one linked into it. */
#pragma once

#include "tests/sim/real/image.h"

void runtime_install(const struct image *nccl);

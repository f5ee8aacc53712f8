/* test_sim_cases.h - run each case in its own process, since the stand-ins keep state as the real
 * libraries do, and some cases must crash or hang. */
#pragma once

#include "common/base/alloc.h"
#include "kernels/kernels.h"

#include <cuda.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>

#include <cmocka.h>

struct sim_case {
    const char *name;
    void (*run)(void);
    const char *faults;
    int signal; /* that must end it, or 0 */
};

#define CASE(function, faults, signal)                      \
    {                                                       \
#function " [" faults "]", function, faults, signal \
    }
#define HANGS SIGALRM
#define OK(call) assert_int_equal(call, 0)

int run_sim_cases(const char *group, const struct sim_case *cases, size_t count);

/* Call it before what must hang: the process ends with HANGS a moment later. */
void expect_hang(void);

enum { VECTORS = 4099, BYTES = VECTORS * PATTERN_VECTOR_BYTES, WORDS = BYTES / 4 };

struct gpu {
    CUcontext context;
    CUmodule module;
    CUstream stream;
    CUdeviceptr input, output, result;
};

/* These leave the GPU's context current. */
struct gpu gpu_open(int ordinal);
CUresult gpu_launch(const struct gpu *gpu, const char *kernel, void *args);
void gpu_fill(const struct gpu *gpu, CUdeviceptr buffer, struct pattern pattern);
uint64_t gpu_mismatches(const struct gpu *gpu, CUdeviceptr buffer, struct pattern pattern);

/* Points a variable at a new nameless file; captured() tells whether that holds `text`. */
void capture(const char *variable);
bool captured(const char *variable, const char *text);

/* vendors.c - all that differs between the makers of GPUs. Only NVIDIA's are checked. */
#include "gpu_bind/vendors.h"

const struct vendor vendors[VENDOR_COUNT] = {
    [VENDOR_NVIDIA] = {0x10de, .variable = "CUDA_VISIBLE_DEVICES"},
    [VENDOR_AMD] = {0x1002,
                    "ROCR_VISIBLE_DEVICES",
                    {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}},
    [VENDOR_INTEL] = {.variable = "ZE_AFFINITY_MASK"},
};

/* sample.c - what ddp-nvml tells of GPUs that a program is using. */
#include "gpu/sample.h"

#define WIRE_OWNER struct sampled_gpu
static WIRE_TYPE(sampled_gpu_type, WIRE(pci), WIRE(uuid), WIRE(lost), WIRE(recovery),
                 WIRE(ecc_errors), WIRE(use, .unset = -1), WIRE(spins), WIRE(pids_known),
                 WIRE_ARRAY(pids, pid_count), WIRE_ARRAY(xids, xid_count));
#undef WIRE_OWNER

#define WIRE_OWNER struct gpu_sample
WIRE_TYPE(gpu_sample_type, WIRE(error), WIRE_NESTED_ARRAY(gpus, count, sampled_gpu_type));
#undef WIRE_OWNER

/* device.h - one GPU of the probe: its context, its buffers and the kernels on its stream. */
#pragma once

#include "common/base/alloc.h"
#include "gpu/cuda/driver.h"
#include "gpu/protocol.h"
#include "kernels/kernels.h"

enum { DEVICE_TOKEN_BYTES = 1024 };

struct device {
    int ordinal;
    int slot; /* its index among all the GPUs of the step */
    char pci[DRIVER_PCI_SIZE];
    CUdevice handle;
    CUcontext context;
    CUstream stream;
    CUevent started, stopped;
    CUfunction fill, verify, peer_allreduce;

    /* One allocation, in this order, so that one IPC handle covers it. */
    size_t capacity; /* bytes in each of `input` and `output` */
    CUdeviceptr input, output;
    CUdeviceptr tokens; /* two small messages: one to send, one to receive */
    CUdeviceptr tally;  /* a struct verify_result */

    /* The buffers of the node's GPUs, this one's too, as this context addresses them. */
    CUdeviceptr peer_inputs[KERNEL_MAX_PEERS], peer_outputs[KERNEL_MAX_PEERS];
    size_t peer_count;

    struct ncclComm *comm;
    int comm_rank, comm_size;

    /* The request at hand. Only `stage` may be read from another thread while it runs. */
    struct gpu_result result;
    _Atomic enum probe_stage stage;
};

void device_enter(struct device *device, enum probe_stage stage);

/* These give the result its status and its text, and return false. The first one stands. */
bool device_fail(struct device *device, const char *format, ...) PRINTF_LIKE(2, 3);
bool device_skip(struct device *device, const char *format, ...) PRINTF_LIKE(2, 3);
bool device_fail_for(struct device *device, enum probe_cause cause, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool device_skip_for(struct device *device, enum probe_cause cause, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* True on success; otherwise fails with the call's name and the driver's words. */
bool device_check(struct device *device, const char *call, CUresult result);

/* Finds the GPU with the device's ordinal, without touching it. */
bool device_find(struct device *device);

/* Makes the context, current on this thread, loads the kernels and allocates the buffers. Skips a
 * GPU that is not ours alone, is short of memory, or cannot run this build's kernels. */
bool device_open(struct device *device, bool large_buffers);

/* The request's bytes, if the buffers hold that many; otherwise fails and returns 0. */
size_t device_bytes(struct device *device, const struct probe_request *request);

/* These only put work on the stream. Verifications add up until the next device_tally(). */
bool device_fill(struct device *device, CUdeviceptr buffer, size_t bytes, struct pattern pattern);
bool device_verify(struct device *device, CUdeviceptr buffer, size_t bytes, struct pattern pattern);
bool device_peer_allreduce(struct device *device, struct peer_allreduce_args *args);
bool device_mark(struct device *device, CUevent event);

/* Waits for the stream, without limit. `still_well`, if given, may end the wait by failing. */
bool device_wait(struct device *device, bool (*still_well)(struct device *));

/* Each of these waits for the stream. */
bool device_read(struct device *device, void *to, CUdeviceptr from, size_t bytes);
bool device_tally(struct device *device, struct verify_result *tally);
bool device_elapsed(struct device *device, double *seconds); /* from `started` to `stopped` */

/* Takes the tally, and counts any mismatches in the result. */
bool device_report_tally(struct device *device);

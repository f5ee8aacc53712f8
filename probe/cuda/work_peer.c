/* work_peer.c - one GPU's part in the all-reduce over peer memory.
 *
 * Fill, reduce and verify are separate requests. Rank 0 sends the next only when every GPU has
 * answered the last, and that is all the synchronisation there is. */
#include "wire/json.h"
#include "probe/cuda/nccl_library.h"
#include "probe/cuda/work.h"

#include <sodium.h>
#include <string.h>

#define TIMING_SECONDS 0.01
enum { MOST_ITERATIONS = 8 };

static bool find_visible(const char *pci, CUdevice *found)
{
    int count = 0;
    cuda.DeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char address[DRIVER_PCI_SIZE];
        if (cuda.DeviceGet(found, ordinal) != CUDA_SUCCESS)
            continue;
        driver_pci_address(*found, address);
        if (strcmp(address, pci) == 0)
            return true;
    }
    return false;
}

static CUresult map_sibling(const struct device *device, const struct device *sibling,
                            CUdeviceptr *base)
{
    *base = sibling->input;
    if (sibling->context == device->context)
        return CUDA_SUCCESS;
    CUresult result = cuda.CtxEnablePeerAccess(sibling->context, 0);
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result;
}

static CUresult map_other_task(const char *hex, CUdeviceptr *base)
{
    CUipcMemHandle handle;
    size_t length = 0;
    if (!cuda.IpcOpenMemHandle ||
        sodium_hex2bin((unsigned char *)&handle, sizeof(handle), hex, strlen(hex), NULL, &length,
                       NULL) != 0 ||
        length != sizeof(handle))
        return CUDA_ERROR_NOT_SUPPORTED;
    return cuda.IpcOpenMemHandle(base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

/* The driver does not name the link, but only NVLink carries all of CUDA's atomic operations. */
static bool is_over_pcie(CUdevice device, CUdevice peer)
{
    int atomics = 0;
    return cuda.DeviceGetP2PAttribute &&
           cuda.DeviceGetP2PAttribute(&atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                      device, peer) == CUDA_SUCCESS &&
           !atomics;
}

/* Adds the peer to one of the result's sets, in which bit i is peer i. */
static void mark_peer(struct device *device, const char *key, size_t index)
{
    json_int_t peers = json_integer_value(json_object_get(device->result, key));
    json_object_set_new(device->result, key, json_integer(peers | (json_int_t)1 << index));
}

/* Never fails: NCCL finds another way where peers cannot be mapped. */
static bool map_peer(struct gpu_set *set, struct device *device, const json_t *peer, size_t index)
{
    CUdeviceptr *base = &device->peer_inputs[index];
    CUdevice handle;
    int accessible = 0;
    if (!find_visible(json_text(peer, "pci"), &handle))
        return device_skip_for(device, CAUSE_PEERS_HIDDEN, PROBE_SKIP_HIDDEN);
    if (handle != device->handle) {
        if (cuda.DeviceCanAccessPeer(&accessible, device->handle, handle) != CUDA_SUCCESS ||
            !accessible) {
            mark_peer(device, "no_access", index);
            return true;
        }
        if (is_over_pcie(device->handle, handle))
            mark_peer(device, "pcie", index);
    }

    int sibling = json_int(peer, "slot", -1) - set->devices[0].slot;
    CUresult result = sibling >= 0 && (size_t)sibling < set->count
                          ? map_sibling(device, &set->devices[sibling], base)
                          : map_other_task(json_text(peer, "handle"), base);
    char text[DRIVER_TEXT_SIZE];
    return result == CUDA_SUCCESS ||
           device_skip_for(device, CAUSE_PEER_UNMAPPED, "cannot map a peer's memory: %s",
                           driver_describe(result, text));
}

bool work_peer_map(struct gpu_set *set, struct device *device, const json_t *request,
                   const json_t *own)
{
    (void)own;
    const json_t *peers = json_object_get(request, "peers");
    const char *setting = nccl_library_peer_restriction();
    device_enter(device, STAGE_PEER_MAP);
    if (setting)
        return device_skip(device, "%s restricts peer access", setting);
    if (json_array_size(peers) > KERNEL_MAX_PEERS)
        return device_skip(device, "more than %d GPUs", KERNEL_MAX_PEERS);
    for (size_t i = 0; i < json_array_size(peers); i++) {
        const json_t *peer = json_array_get(peers, i);
        if (!map_peer(set, device, peer, i))
            return false;
        device->peer_outputs[i] = device->peer_inputs[i] + json_int(peer, "capacity", 0);
        if (json_int(peer, "slot", -1) == device->slot)
            device->peer_self = i;
    }
    device->peer_count = json_array_size(peers);
    return true;
}

/* The kernel's arguments for the group that `own` describes, or else for all the peers. */
static bool read_group(struct device *device, const json_t *request, const json_t *own,
                       struct peer_allreduce_args *args)
{
    const json_t *members = json_object_get(own, "members");
    size_t count = own ? json_array_size(members) : device->peer_count;
    size_t bytes = device_bytes(device, request);
    *args = (struct peer_allreduce_args){
        .vectors = bytes / PATTERN_VECTOR_BYTES,
        .self = (uint32_t)json_int(own, "rank", (int)device->peer_self),
        .count = (uint32_t)count};
    if (!bytes || count > device->peer_count || args->self >= count)
        return device_fail(device, "no such group of peers");
    for (size_t i = 0; i < count; i++) {
        size_t peer = own ? (size_t)json_integer_value(json_array_get(members, i)) : i;
        if (peer >= device->peer_count || !device->peer_inputs[peer])
            return device_fail(device, "no such peer");
        args->inputs[i] = device->peer_inputs[peer];
        args->outputs[i] = device->peer_outputs[peer];
    }
    return true;
}

bool work_peer_fill(struct gpu_set *set, struct device *device, const json_t *request,
                    const json_t *own)
{
    (void)set;
    struct peer_allreduce_args args;
    device_enter(device, STAGE_PEER_FILL);
    if (!read_group(device, request, own, &args))
        return false;
    size_t bytes = args.vectors * PATTERN_VECTOR_BYTES;
    return device_fill(device, device->input, bytes,
                       pattern_of(work_seed(request), args.self, 1)) &&
           device_fill(device, device->output, bytes, work_poison(request)) &&
           device_wait(device, NULL);
}

static bool time_reduction(struct device *device, struct peer_allreduce_args *args, int iterations,
                           double *seconds)
{
    bool ok = device_mark(device, device->started);
    for (int i = 0; ok && i < iterations; i++)
        ok = device_peer_allreduce(device, args);
    if (!ok || !device_mark(device, device->stopped) || !device_elapsed(device, seconds))
        return false;
    *seconds /= iterations;
    return true;
}

bool work_peer_reduce(struct gpu_set *set, struct device *device, const json_t *request,
                      const json_t *own)
{
    (void)set;
    struct peer_allreduce_args args;
    double seconds = 0;
    device_enter(device, STAGE_PEER_REDUCE);
    if (!read_group(device, request, own, &args) || !time_reduction(device, &args, 1, &seconds))
        return false;
    /* Inputs do not change, so each GPU may repeat its part as often as it likes. */
    int iterations = (int)(TIMING_SECONDS / seconds);
    if (iterations > MOST_ITERATIONS)
        iterations = MOST_ITERATIONS;
    if (iterations > 0 && !time_reduction(device, &args, iterations, &seconds))
        return false;
    json_object_set_new(device->result, "seconds", json_real(seconds));
    return true;
}

bool work_peer_verify(struct gpu_set *set, struct device *device, const json_t *request,
                      const json_t *own)
{
    (void)set;
    struct peer_allreduce_args args;
    device_enter(device, STAGE_PEER_VERIFY);
    return read_group(device, request, own, &args) &&
           device_verify(device, device->output, args.vectors * PATTERN_VECTOR_BYTES,
                         pattern_of(work_seed(request), 0, args.count)) &&
           device_report_tally(device);
}

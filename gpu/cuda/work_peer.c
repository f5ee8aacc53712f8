/* work_peer.c - one GPU's part in the all-reduce over peer memory.
 *
 * Fill, reduce and verify are separate requests. Rank 0 sends the next only when every GPU has
 * answered the last, and that is all the synchronisation there is. */
#include "common/base/cpu_wait.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/work.h"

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

/* Never fails: NCCL finds another way where peers cannot be mapped. */
static bool map_peer(struct gpu_set *set, struct device *device, const struct probe_peer *peer,
                     size_t index)
{
    CUdeviceptr *base = &device->peer_inputs[index];
    CUdevice handle;
    int accessible = 0;
    if (!find_visible(peer->pci, &handle))
        return device_skip_for(device, CAUSE_PEERS_HIDDEN, PEERS_HIDDEN_TEXT);
    if (handle != device->handle) {
        if (cuda.DeviceCanAccessPeer(&accessible, device->handle, handle) != CUDA_SUCCESS ||
            !accessible) {
            device->result.no_access |= 1U << index;
            return true;
        }
        if (is_over_pcie(device->handle, handle))
            device->result.pcie |= 1U << index;
    }

    int sibling = peer->slot - set->devices[0].slot;
    CUresult result = sibling >= 0 && (size_t)sibling < set->count
                          ? map_sibling(device, &set->devices[sibling], base)
                          : map_other_task(peer->handle, base);
    char text[DRIVER_TEXT_SIZE];
    return result == CUDA_SUCCESS ||
           device_skip_for(device, CAUSE_PEER_UNMAPPED, "cannot map a peer's memory: %s",
                           driver_describe(result, text));
}

bool work_peer_map(struct gpu_set *set, struct device *device, const struct probe_request *request,
                   const struct probe_part *part)
{
    (void)part;
    const char *setting = nccl_library_peer_restriction();
    device_enter(device, STAGE_PEER_MAP);
    if (setting)
        return device_skip(device, "%s restricts peer access", setting);
    if (request->peer_count > KERNEL_MAX_PEERS)
        return device_skip(device, "more than %d GPUs", KERNEL_MAX_PEERS);
    for (size_t i = 0; i < request->peer_count; i++) {
        const struct probe_peer *peer = &request->peers[i];
        if (!map_peer(set, device, peer, i))
            return false;
        device->peer_outputs[i] = device->peer_inputs[i] + peer->capacity;
    }
    device->peer_count = request->peer_count;
    return true;
}

/* The kernel's arguments for the group that `part` describes. */
static bool read_group(struct device *device, const struct probe_request *request,
                       const struct probe_part *part, struct peer_allreduce_args *args)
{
    size_t bytes = device_bytes(device, request);
    *args = (struct peer_allreduce_args){.vectors = bytes / PATTERN_VECTOR_BYTES};
    if (!bytes || !part)
        return device_fail(device, "no such group of peers");
    args->self = (uint32_t)part->rank;
    for (size_t peer = 0; peer < device->peer_count; peer++) {
        if (!(part->members >> peer & 1))
            continue;
        if (!device->peer_inputs[peer])
            return device_fail(device, "no such peer");
        args->inputs[args->count] = device->peer_inputs[peer];
        args->outputs[args->count++] = device->peer_outputs[peer];
    }
    if (args->self >= args->count || args->count != (uint32_t)part->size)
        return device_fail(device, "no such group of peers");
    return true;
}

bool work_peer_fill(struct gpu_set *set, struct device *device, const struct probe_request *request,
                    const struct probe_part *part)
{
    (void)set;
    struct peer_allreduce_args args;
    device_enter(device, STAGE_PEER_FILL);
    if (!read_group(device, request, part, &args))
        return false;
    size_t bytes = args.vectors * PATTERN_VECTOR_BYTES;
    return device_fill(device, device->input, bytes, pattern_of(request->seed, args.self, 1)) &&
           device_fill(device, device->output, bytes, work_poison(request)) &&
           device_wait(device, NULL);
}

static bool time_reduction(struct device *device, struct peer_allreduce_args *args, int iterations,
                           double *seconds)
{
    struct cpu_wait wait = cpu_wait_start();
    bool ok = device_mark(device, device->started);
    for (int i = 0; ok && i < iterations; i++)
        ok = device_peer_allreduce(device, args);
    ok = ok && device_mark(device, device->stopped) && device_elapsed(device, seconds);
    device->result.starved = cpu_wait_share(&wait);
    *seconds /= iterations;
    return ok;
}

bool work_peer_reduce(struct gpu_set *set, struct device *device,
                      const struct probe_request *request, const struct probe_part *part)
{
    (void)set;
    struct peer_allreduce_args args;
    double seconds = 0;
    device_enter(device, STAGE_PEER_REDUCE);
    if (!read_group(device, request, part, &args) || !time_reduction(device, &args, 1, &seconds))
        return false;
    /* Inputs do not change, so each GPU may repeat its part as often as it likes. */
    int iterations = (int)(TIMING_SECONDS / seconds);
    if (iterations > MOST_ITERATIONS)
        iterations = MOST_ITERATIONS;
    if (iterations > 0 && !time_reduction(device, &args, iterations, &seconds))
        return false;
    device->result.seconds = seconds;
    return true;
}

bool work_peer_verify(struct gpu_set *set, struct device *device,
                      const struct probe_request *request, const struct probe_part *part)
{
    (void)set;
    struct peer_allreduce_args args;
    device_enter(device, STAGE_PEER_VERIFY);
    return read_group(device, request, part, &args) &&
           device_verify(device, device->output, args.vectors * PATTERN_VECTOR_BYTES,
                         pattern_of(request->seed, 0, args.count)) &&
           device_report_tally(device);
}

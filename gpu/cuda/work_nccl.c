/* work_nccl.c - one GPU's part in NCCL's all-reduce, and in a timed exchange with another GPU.
 *
 * Communicators are of the blocking kind, which programs use and every NCCL has; gpu_set.c keeps
 * the probe responsive. None is ever aborted or destroyed, since both can hang. */
#include "common/base/cpu_wait.h"
#include "gpu/cuda/nccl_library.h"
#include "gpu/cuda/nccl_log.h"
#include "gpu/cuda/work.h"

#include <stdlib.h>
#include <time.h>

enum { MOST_ITERATIONS = 1000, EXCHANGE_REPEATS = 2 };

/* So much of the current GPU's memory is free that NCCL cannot have run out of that. */
static bool has_room(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    return cuda.MemGetInfo(&free_bytes, &total_bytes) == CUDA_SUCCESS &&
           free_bytes > total_bytes / 4;
}

static bool check(struct device *device, const char *call, ncclResult_t result)
{
    /* NCCL_COMM_BLOCKING=0 in a configuration file makes any communicator non-blocking. */
    while (result == ncclInProgress && device->comm &&
           nccl.CommGetAsyncError(device->comm, &result) == ncclSuccess && result == ncclInProgress)
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    if (result == ncclSuccess)
        return true;
    char *text = nccl_library_describe(result);
    device_fail_for(device, nccl_log_cause(text, has_room()), "%s: %s", call, text);
    free(text);
    return false;
}

/* A transport's failure never ends the kernel that waits for it; it only shows here. */
static bool comm_is_well(struct device *device)
{
    ncclResult_t state = ncclSuccess;
    ncclResult_t result = nccl.CommGetAsyncError(device->comm, &state);
    return check(device, "ncclCommGetAsyncError", result == ncclSuccess ? state : result);
}

static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static bool join(struct device *device, const char *const *hex_ids, size_t count, int rank,
                 int size)
{
    ncclUniqueId ids[PROBE_MAX_IDS];
    device_enter(device, STAGE_NCCL_INIT);
    if (!nccl.CommInitRank)
        return device_fail(device, "NCCL is not loaded");
    if (device->comm || count < 1 || count > PROBE_MAX_IDS || rank < 0 || rank >= size ||
        (count > 1 && !nccl.CommInitRankScalable))
        return device_fail(device, "cannot join such a communicator");
    for (size_t i = 0; i < count; i++)
        if (!nccl_library_parse_id(hex_ids[i], &ids[i]))
            return device_fail(device, "malformed NCCL ID");

    ncclResult_t result =
        count > 1 ? nccl.CommInitRankScalable(&device->comm, size, rank, (int)count, ids, NULL)
                  : nccl.CommInitRank(&device->comm, size, ids[0], rank);
    if (!check(device, count > 1 ? "ncclCommInitRankScalable" : "ncclCommInitRank", result))
        return false;
    device->comm_rank = rank;
    device->comm_size = size;
    return true;
}

/* The step's communicator, or the small one that `part` describes. */
static bool have_comm(struct device *device, const struct probe_part *part)
{
    if (!part)
        return device->comm_size > 0 || device_fail(device, "no communicator");
    device_enter(device, STAGE_NCCL_INIT);
    if (*part->id.error)
        return device_fail(device, "%s", part->id.error);
    return join(device, &part->id.hex, 1, part->rank, part->size);
}

bool work_nccl_init(struct gpu_set *set, struct device *device, const struct probe_request *request,
                    const struct probe_part *part)
{
    (void)set, (void)part;
    return join(device, (const char *const *)request->ids.items, request->ids.count, device->slot,
                request->size);
}

static bool allreduce(struct device *device, size_t bytes, int iterations)
{
    bool ok = true;
    for (int i = 0; ok && i < iterations; i++)
        ok = check(device, "ncclAllReduce",
                   nccl.AllReduce(pointer(device->input), pointer(device->output),
                                  bytes / sizeof(uint32_t), ncclUint32, ncclSum, device->comm,
                                  device->stream));
    return ok;
}

bool work_nccl_allreduce(struct gpu_set *set, struct device *device,
                         const struct probe_request *request, const struct probe_part *part)
{
    (void)set;
    size_t bytes = device_bytes(device, request);
    int iterations = request->iterations ? request->iterations : 1;
    if (iterations < 1 || iterations > MOST_ITERATIONS)
        return device_fail(device, "%d iterations are out of range", iterations);
    if (!bytes || !have_comm(device, part))
        return false;
    uint64_t seed = request->seed;
    struct pattern sum = pattern_of(seed, 0, device->comm_size), poison = work_poison(request);
    double seconds = 0;

    /* The first all-reduce connects the ranks and brings them into step, so it is not timed. */
    device_enter(device, STAGE_NCCL_ALLREDUCE);
    if (!device_fill(device, device->input, bytes, pattern_of(seed, device->comm_rank, 1)) ||
        !device_fill(device, device->output, bytes, poison) || !allreduce(device, bytes, 1) ||
        !device_verify(device, device->output, bytes, sum) ||
        !device_fill(device, device->output, bytes, poison) ||
        !device_mark(device, device->started) || !allreduce(device, bytes, iterations) ||
        !device_mark(device, device->stopped) ||
        !device_verify(device, device->output, bytes, sum) || !device_wait(device, comm_is_well) ||
        !comm_is_well(device) || !device_elapsed(device, &seconds))
        return false;
    device->result.seconds = seconds / iterations;
    return device_report_tally(device);
}

static ncclResult_t post_send(struct device *device, CUdeviceptr buffer, size_t bytes, int peer)
{
    return nccl.Send(pointer(buffer), bytes / sizeof(uint32_t), ncclUint32, peer, device->comm,
                     device->stream);
}

static ncclResult_t post_receive(struct device *device, CUdeviceptr buffer, size_t bytes, int peer)
{
    return nccl.Recv(pointer(buffer), bytes / sizeof(uint32_t), ncclUint32, peer, device->comm,
                     device->stream);
}

/* A small message each way: it connects the two, and neither gets past it before the other. */
static bool swap_tokens(struct device *device, int peer)
{
    if (!check(device, "ncclGroupStart", nccl.GroupStart()))
        return false;
    /* ncclGroupEnd() returns the error of any call in the group. */
    post_send(device, device->tokens, DEVICE_TOKEN_BYTES, peer);
    post_receive(device, device->tokens + DEVICE_TOKEN_BYTES, DEVICE_TOKEN_BYTES, peer);
    return check(device, "ncclGroupEnd", nccl.GroupEnd());
}

static bool send_once(struct device *device, size_t bytes, int peer)
{
    return swap_tokens(device, peer) &&
           check(device, "ncclSend", post_send(device, device->input, bytes, peer)) &&
           device_wait(device, comm_is_well);
}

static bool receive_once(struct device *device, const struct probe_request *request, size_t bytes,
                         int peer, double *seconds)
{
    return device_fill(device, device->output, bytes, work_poison(request)) &&
           swap_tokens(device, peer) && device_mark(device, device->started) &&
           check(device, "ncclRecv", post_receive(device, device->output, bytes, peer)) &&
           device_mark(device, device->stopped) &&
           device_verify(device, device->output, bytes, pattern_of(request->seed, peer, 1)) &&
           device_wait(device, comm_is_well) && device_elapsed(device, seconds);
}

/* One direction at a time, timed where it arrives. */
static bool take_turns(struct device *device, const struct probe_request *request, size_t bytes,
                       int peer)
{
    double best = 0;
    for (int turn = 0; turn < 2 * EXCHANGE_REPEATS; turn++) {
        double seconds = 0;
        bool sending = (turn % 2 == 0) == (device->comm_rank < peer);
        if (sending ? !send_once(device, bytes, peer)
                    : !receive_once(device, request, bytes, peer, &seconds))
            return false;
        if (!sending && (best == 0 || seconds < best))
            best = seconds;
    }
    device->result.seconds = best;
    return true;
}

/* The slot that the request pairs this GPU with, or -1. */
static int peer_in_step(const struct gpu_set *set, const struct device *device)
{
    size_t index = (size_t)(device - set->devices);
    return index < set->request.partner_count ? set->request.partners[index] : -1;
}

bool work_nccl_exchange(struct gpu_set *set, struct device *device,
                        const struct probe_request *request, const struct probe_part *part)
{
    size_t bytes = device_bytes(device, request);
    int peer = part ? 1 - part->rank : peer_in_step(set, device);
    if (!part && peer < 0)
        return true;
    if (!bytes || !have_comm(device, part))
        return false;
    if (peer < 0 || peer >= device->comm_size || peer == device->comm_rank)
        return device_fail(device, "no such peer");

    device_enter(device, STAGE_SMALL_MESSAGE);
    if (!device_fill(device, device->input, bytes,
                     pattern_of(request->seed, device->comm_rank, 1)) ||
        !swap_tokens(device, peer) || !device_wait(device, comm_is_well))
        return false;

    device_enter(device, STAGE_LARGE_MESSAGE);
    struct cpu_wait wait = cpu_wait_start();
    bool exchanged = take_turns(device, request, bytes, peer);
    device->result.starved = cpu_wait_share(&wait);
    return exchanged && comm_is_well(device) && device_report_tally(device);
}

/* protocol.c - the one place where the probe's requests and replies get their form on the wire. */
#include "gpu/protocol.h"

#define WIRE_OWNER struct gpu_facts
static WIRE_TYPE(gpu_facts_type, WIRE(name), WIRE(on_board), WIRE(unread), WIRE(mig), WIRE(lost),
                 WIRE(remap_failed), WIRE(remap_pending), WIRE(slowdown), WIRE(hot), WIRE(fabric),
                 WIRE(fabric_fault), WIRE(recovery), WIRE(ecc_errors), WIRE(nvlinks, .unset = -1),
                 WIRE(pcie_width), WIRE(pcie_max_width), WIRE(total_mib), WIRE(used_mib),
                 WIRE(others), WIRE(others_mib), WIRE(other_pid));
#undef WIRE_OWNER

#define WIRE_OWNER struct listed_gpu
static WIRE_TYPE(listed_gpu_type, WIRE(pci), WIRE(uuid), WIRE(name),
                 WIRE_NESTED(facts, gpu_facts_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct gpu_listing
WIRE_TYPE(gpu_listing_type, WIRE_NESTED_ARRAY(gpus, count, listed_gpu_type), WIRE(error),
          WIRE(foreign), WIRE(broken));
#undef WIRE_OWNER

#define WIRE_OWNER struct rdma_port
static WIRE_TYPE(port_type, WIRE(name), WIRE(model), WIRE(state), WIRE(gbps));
#undef WIRE_OWNER

#define WIRE_OWNER struct host_facts
WIRE_TYPE(host_facts_type, WIRE(shm_mib, .unset = -1), WIRE(memlock_kib, .unset = -1),
          WIRE(stack_kib), WIRE(installed_gpus), WIRE_NESTED_ARRAY(ports, port_count, port_type));
#undef WIRE_OWNER

#define WIRE_OWNER struct nccl_facts
WIRE_TYPE(nccl_facts_type, WIRE(path), WIRE(version), WIRE(error), WIRE(passed_over), WIRE(index),
          WIRE(more), WIRE(scalable));
#undef WIRE_OWNER

#define WIRE_OWNER struct nccl_id
static WIRE_TYPE(id_type, WIRE(hex), WIRE(error));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_peer
static WIRE_TYPE(peer_type, WIRE(slot, .unset = -1), WIRE(pci), WIRE(handle), WIRE(capacity));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_part
static WIRE_TYPE(part_type, WIRE(rank), WIRE(size), WIRE(members), WIRE_NESTED(id, id_type));
#undef WIRE_OWNER

static const char *const op_names[OP_COUNT + 1] = {
    [OP_NONE] = "",
    [OP_LIST] = "list",
    [OP_ID] = "id",
    [OP_NCCL_LOAD] = "nccl_load",
    [OP_RDMA_ERRORS] = "rdma_errors",
    [OP_OPEN] = "open",
    [OP_PEER_MAP] = "peer_map",
    [OP_PEER_FILL] = "peer_fill",
    [OP_PEER_REDUCE] = "peer_reduce",
    [OP_PEER_VERIFY] = "peer_verify",
    [OP_NCCL_INIT] = "nccl_init",
    [OP_NCCL_ALLREDUCE] = "nccl_allreduce",
    [OP_NCCL_EXCHANGE] = "nccl_exchange",
};

#define WIRE_OWNER struct probe_request
WIRE_TYPE(probe_request_type, WIRE(op, .names = op_names), WIRE(seconds), WIRE(seed), WIRE(bytes),
          WIRE(together), WIRE(in_parts), WIRE_NESTED_ARRAY(parts, part_count, part_type),
          WIRE(facts), WIRE_ARRAY(ordinals, ordinal_count), WIRE(first_slot), WIRE(nccl_index),
          WIRE(id_count), WIRE(full), WIRE(watch_rdma), WIRE(no_nccl),
          WIRE_NESTED_ARRAY(peers, peer_count, peer_type), WIRE(ids), WIRE(size), WIRE(iterations),
          WIRE_ARRAY(partners, partner_count));
#undef WIRE_OWNER

static const char *const status_names[] = {
    [GPU_NO_RESULT] = "",    [GPU_DONE] = "done",   [GPU_SKIPPED] = "skipped",
    [GPU_FAILED] = "failed", [GPU_STUCK] = "stuck", NULL,
};

#define WIRE_OWNER struct gpu_result
WIRE_TYPE(gpu_result_type, WIRE(status, .names = status_names), WIRE(stage), WIRE(cause),
          WIRE(text), WIRE(wrong), WIRE(seconds), WIRE(took), WIRE(starved),
          WIRE_NESTED(facts, gpu_facts_type), WIRE(capacity), WIRE(handle), WIRE(caught_flip),
          WIRE(no_access), WIRE(pcie));
#undef WIRE_OWNER

#define WIRE_OWNER struct probe_reply
WIRE_TYPE(probe_reply_type, WIRE(outcome), WIRE(out_of_memory), WIRE(error),
          WIRE_NESTED_ARRAY(gpus, gpu_count, gpu_result_type),
          WIRE_NESTED(listing, gpu_listing_type), WIRE(driver), WIRE(cuda), WIRE(nvml_error),
          WIRE_NESTED(host, host_facts_type), WIRE_NESTED(nccl, nccl_facts_type),
          WIRE_NESTED_ARRAY(ids, id_count, id_type), WIRE(risen), WIRE(warning), WIRE(sockets),
          WIRE(no_nvls));
#undef WIRE_OWNER

struct probe_reply probe_reply_empty(void)
{
    struct probe_reply reply;
    wire_decode(&probe_reply_type, NULL, &reply);
    return reply;
}

struct gpu_result gpu_result_empty(void)
{
    struct gpu_result result;
    wire_decode(&gpu_result_type, NULL, &result);
    return result;
}

void probe_reply_clear(struct probe_reply *reply)
{
    wire_clear(&probe_reply_type, reply);
    *reply = probe_reply_empty();
}

const char *probe_stage_words(enum probe_stage stage)
{
    static const char *const words[STAGE_COUNT] = {
        [STAGE_START] = "starting",
        [STAGE_HEALTH] = "reading its health",
        [STAGE_OPEN] = "opening it",
        [STAGE_KERNEL] = "running a kernel",
        [STAGE_PEER_MAP] = "mapping peer memory",
        [STAGE_PEER_FILL] = "filling its buffers",
        [STAGE_PEER_REDUCE] = "reducing over peer memory",
        [STAGE_PEER_VERIFY] = "verifying the sum",
        [STAGE_NCCL_INIT] = "starting NCCL",
        [STAGE_NCCL_ALLREDUCE] = "in ncclAllReduce",
        [STAGE_SMALL_MESSAGE] = "exchanging a small message",
        [STAGE_LARGE_MESSAGE] = "exchanging a large message",
    };
    return words[stage < STAGE_COUNT ? stage : STAGE_START];
}

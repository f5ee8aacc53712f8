/* level_gpu.c - level 3: every GPU opens, is healthy, and computes the right answer. */
#include "checks/gpu/nccl_choice.h"
#include "checks/gpu/rdma.h"
#include "wire/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct gpu_facts read_gpu_facts(const json_t *result)
{
    return (struct gpu_facts){
        .name = json_text(result, "name"),
        .on_board = json_flag(result, "on_board"),
        .lost = json_flag(result, "lost"),
        .remap_failed = json_flag(result, "remap_failed"),
        .remap_pending = json_flag(result, "remap_pending"),
        .slowdown = json_flag(result, "slowdown"),
        .hot = json_flag(result, "hot"),
        .fabric_fault = (enum fabric_fault)json_int(result, "fabric_fault", FABRIC_SOUND),
        .recovery = (enum recovery)json_int(result, "recovery", RECOVERY_NONE),
        .ecc_errors = json_int(result, "ecc_errors", 0),
        .nvlinks = json_flag(result, "mig") ? -1 : json_int(result, "nvlinks", -1),
        .pcie_width = json_int(result, "pcie_width", 0),
        .pcie_max_width = json_int(result, "pcie_max_width", 0),
        .total_mib = json_int(result, "total_mib", 0),
        .used_mib = json_int(result, "used_mib", 0),
        .others = json_int(result, "others", 0),
        .others_mib = json_int(result, "others_mib", 0),
        .other_pid = json_int(result, "other_pid", 0),
    };
}

static const json_t *reply_of(const struct gpu_run *run, const struct run_node *node)
{
    return run->probes[run->probe_of[node->first]].reply;
}

static struct node_facts read_node_facts(const json_t *reply, const struct run_node *node)
{
    const json_t *host = json_object_get(reply, "host");
    return (struct node_facts){
        .slot = node->first,
        .driver = json_text(reply, "driver"),
        .nccl = json_text(json_object_get(reply, "nccl"), "version"),
        .shm_mib = json_int(host, "shm_mib", -1),
        .memlock_kib = json_int(host, "memlock_kib", -1),
        .uses_rdma = node->rdma_up > 0,
    };
}

/* The caller frees the ports. */
static struct rdma_node read_ports(const json_t *reply, size_t slot)
{
    const json_t *list = json_object_get(json_object_get(reply, "host"), "rdma_ports");
    struct rdma_node node = {slot, .count = json_array_size(list)};
    node.ports = must_calloc(node.count, sizeof(*node.ports));
    for (size_t i = 0; i < node.count; i++) {
        const json_t *port = json_array_get(list, i);
        node.ports[i] = (struct rdma_port){json_text(port, "name"), json_text(port, "model"),
                                           (enum port_state)json_int(port, "state", PORT_DOWN),
                                           json_int(port, "gbps", 0)};
    }
    return node;
}

/* NCCL uses no NVLink between nodes unless every GPU of the communicator is in some fabric. */
static void find_fabrics(struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        if (!*json_text(run_result(run, slot), "fabric"))
            return;
    for (struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        const char *fabric = json_text(run_result(run, node->first), "fabric");
        for (size_t i = 1; i < node->count; i++)
            if (strcmp(json_text(run_result(run, node->first + i), "fabric"), fabric) != 0)
                fabric = "";
        snprintf(node->fabric, sizeof(node->fabric), "%s", fabric);
    }
}

/* NCCL needs none within one node, or within one NVLink rack. */
static bool needs_network(const struct gpu_run *run)
{
    for (size_t i = 1; i < run->node_count; i++)
        if (!*run->nodes[i].fabric || strcmp(run->nodes[i].fabric, run->nodes[0].fabric) != 0)
            return true;
    return false;
}

static void judge_rdma(struct gpu_run *run)
{
    struct rdma_node *nodes = must_calloc(run->node_count, sizeof(*nodes));
    for (size_t i = 0; i < run->node_count; i++) {
        nodes[i] = read_ports(reply_of(run, &run->nodes[i]), run->nodes[i].first);
        run->nodes[i].rdma_up = (int)rdma_count(&nodes[i], PORT_UP);
    }
    rdma_judge(nodes, run->node_count, &run->troubles);
    for (size_t i = 0; i < run->node_count; i++)
        free(nodes[i].ports);
    free(nodes);
}

static void judge_health(struct gpu_run *run)
{
    size_t count = run->levels->slot_count;
    struct gpu_facts *gpus = must_calloc(count, sizeof(*gpus));
    for (size_t slot = 0; slot < count; slot++)
        gpus[slot] = read_gpu_facts(run_result(run, slot));
    for (size_t slot = 0; slot < count; slot++)
        run->nodes[run->levels->slots[slot].node].nvlink |= gpus[slot].nvlinks > 0;
    health_judge_gpus(gpus, count, &run->troubles);
    free(gpus);

    struct node_facts *nodes = must_calloc(run->node_count, sizeof(*nodes));
    for (size_t i = 0; i < run->node_count; i++) {
        struct run_node *node = &run->nodes[i];
        const json_t *reply = reply_of(run, node);
        nodes[i] = read_node_facts(reply, node);
        node->installed_gpus = json_int(json_object_get(reply, "host"), "installed_gpus", 0);
    }
    health_judge_nodes(nodes, run->node_count, &run->troubles);
    free(nodes);
}

/* Most drivers show a process only one of its MIG instances. */
static bool hidden_by_mig(const struct gpu_run *run, const struct gpu_slot *gpu)
{
    const struct run_node *node = &run->nodes[gpu->node];
    bool mig = false;
    for (size_t i = 0; !*gpu->pci && i < node->count; i++)
        mig |= json_flag(run_result(run, node->first + i), "mig");
    return mig;
}

static void judge_outcome(struct gpu_run *run, size_t slot)
{
    const struct run_probe *probe = &run->probes[run->probe_of[slot]];
    const struct gpu_slot *gpu = &run->levels->slots[slot];
    const json_t *result = run_result(run, slot);
    const char *skip = json_text(result ? result : probe->reply, "skip");
    if (hidden_by_mig(run, gpu))
        skip = "shared through MIG";
    if (probe_result_cause(result) == CAUSE_KERNELS_UNLOADABLE)
        troubles_add(&run->troubles, FINDING_KERNELS_UNLOADABLE, slot, "not checked, since %s",
                     skip);
    if (probe_result_cause(result) == CAUSE_NO_THREAD)
        troubles_add(&run->troubles, FINDING_PROBE_LIMITED, slot, "GPUs are not checked, since %s",
                     skip);
    if (*skip) {
        run_skip(run, "GPU %s%son %s: %s", gpu->pci, *gpu->pci ? " " : "",
                 run->levels->node_names[gpu->node], skip);
        return;
    }
    if (run_passed(run, slot) || json_flag(result, "lost") || (!probe->reply && run->ended))
        return;

    enum finding_id kind = FINDING_GPU_FAILED;
    if (json_object_get(probe->reply, "driver_error"))
        kind = FINDING_NO_DRIVER;
    else if (json_flag(result, "stuck"))
        kind = FINDING_GPU_HUNG;
    else if (json_object_get(result, "wrong"))
        kind = FINDING_GPU_WRONG;
    char *failure = run_failure(run, slot);
    troubles_add(&run->troubles, kind, slot, "%s%s",
                 kind == FINDING_GPU_WRONG ? "a test kernel gave " : "", failure);
    free(failure);
}

static void describe_software(const struct gpu_run *run, struct report_software *software)
{
    const json_t *reply = run->probes[0].reply;
    software->gpu_name = must_strdup(json_text(run_result(run, 0), "name"));
    software->driver_version = must_strdup(json_text(reply, "driver"));
    software->cuda_version = must_strdup(json_text(reply, "cuda"));
    for (size_t i = 0; i < run->probe_count && !software->health_skipped; i++)
        if (*json_text(run->probes[i].reply, "nvml_error"))
            software->health_skipped = must_strdup(json_text(run->probes[i].reply, "nvml_error"));
}

void level_gpu(struct check *check)
{
    struct gpu_run *run = check->gpu_run;
    for (size_t i = 0; i < run->probe_count; i++)
        run->probes[i].request = run_open_request(run, &run->probes[i]);
    for (size_t n = 0; n < run->node_count; n++) {
        json_t *request = run->probes[run->probe_of[run->nodes[n].first]].request;
        json_object_set_new(request, "node_facts", json_true());
        json_object_set_new(request, "watch_rdma", json_boolean(run->node_count > 1));
    }
    /* NCCL must not fail a step with one GPU, even by crashing as it loads. */
    if (run->levels->slot_count == 1)
        json_object_set_new(run->probes[0].request, "no_nccl", json_true());
    run_ask(run, run->levels->timeout, false, "the check of each GPU");
    nccl_choice_keep(run);

    run->bytes = SIZE_MAX;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        size_t capacity = (size_t)json_int(run_result(run, slot), "capacity", 0);
        if (capacity < run->bytes)
            run->bytes = capacity;
        judge_outcome(run, slot);
    }
    find_fabrics(run);
    if (needs_network(run)) /* otherwise no node counts as having a port up */
        judge_rdma(run);
    judge_health(run);
    describe_software(run, check->software);
    run->ended |= *run->result->reason != '\0'; /* the later levels need every GPU open */
}

/* level_gpu.c - level 3: every GPU opens, is healthy, and computes the right answer. */
#include "checks/gpu/nccl_choice.h"
#include "checks/gpu/rdma.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct run_probe *first_probe(const struct gpu_run *run, const struct run_node *node)
{
    return &run->probes[run->probe_of[node->first]];
}

/* NCCL uses no NVLink between nodes unless every GPU of the communicator is in some fabric. */
static void find_fabrics(struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++)
        if (!*run_result(run, slot)->facts.fabric)
            return;
    for (struct run_node *node = run->nodes; node < run->nodes + run->node_count; node++) {
        const char *fabric = run_result(run, node->first)->facts.fabric;
        for (size_t i = 1; i < node->count; i++)
            if (strcmp(run_result(run, node->first + i)->facts.fabric, fabric) != 0)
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
        const struct host_facts *host = &first_probe(run, &run->nodes[i])->reply.host;
        nodes[i] = (struct rdma_node){run->nodes[i].first, host->ports, host->port_count};
        run->nodes[i].rdma_up = (int)rdma_count(&nodes[i], PORT_UP);
    }
    rdma_judge(nodes, run->node_count, &run->troubles);
    free(nodes);
}

static void admit_unread_health(struct gpu_run *run)
{
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        const struct gpu_facts *facts = &run_result(run, slot)->facts;
        const char *error = run->probes[run->probe_of[slot]].reply.nvml_error;
        if (facts->unread && !facts->lost && run_passed(run, slot))
            troubles_add(&run->troubles, FINDING_HEALTH_UNCHECKED, slot,
                         "the GPUs' health is not checked: %s",
                         *error ? error : "NVML does not show them all");
    }
}

static void judge_health(struct gpu_run *run)
{
    size_t count = run->levels->slot_count;
    struct gpu_facts *gpus = must_calloc(count, sizeof(*gpus));
    for (size_t slot = 0; slot < count; slot++) {
        gpus[slot] = run_result(run, slot)->facts;
        if (gpus[slot].mig)
            gpus[slot].nvlinks = -1;
        run->nodes[run->levels->slots[slot].node].nvlink |= gpus[slot].nvlinks > 0;
    }
    health_judge_gpus(gpus, count, &run->troubles);
    free(gpus);

    struct node_facts *nodes = must_calloc(run->node_count, sizeof(*nodes));
    for (size_t i = 0; i < run->node_count; i++) {
        struct run_node *node = &run->nodes[i];
        const struct run_probe *probe = first_probe(run, node);
        const struct host_facts *host = &probe->reply.host;
        nodes[i] =
            (struct node_facts){node->first,   probe->reply.driver, probe->nccl.version,
                                host->shm_mib, host->memlock_kib,   .uses_rdma = node->rdma_up > 0};
        node->installed_gpus = host->installed_gpus;
        node->shm_mib = host->shm_mib;
        if (host->stack_kib)
            troubles_add(
                &run->troubles, FINDING_STACK_LIMIT, node->first,
                "the program cannot start a thread, since ulimit -s %ld asks for too large a stack",
                host->stack_kib);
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
        mig |= run_result(run, node->first + i)->facts.mig;
    return mig;
}

static void leave_out(struct gpu_run *run, size_t slot, enum probe_cause cause, const char *why,
                      struct coverage *coverage)
{
    const struct gpu_slot *gpu = &run->levels->slots[slot];
    const char *node = run->levels->node_names[gpu->node];
    enum finding_id warning = FINDING_GPUS_UNCHECKED;
    if (cause == CAUSE_GPU_SHARED)
        warning = FINDING_GPUS_SHARED;
    else if (cause == CAUSE_GPU_FULL)
        warning = FINDING_GPUS_FULL;
    coverage_add_gap(coverage, (struct gap){NEEDS_GPUS, warning, node, gpu->pci, why});
    run_skip(run, "GPU %s%son %s: %s", gpu->pci, *gpu->pci ? " " : "", node, why);
}

static void judge_outcome(struct gpu_run *run, size_t slot, struct coverage *coverage)
{
    const struct run_probe *probe = &run->probes[run->probe_of[slot]];
    const struct gpu_slot *gpu = &run->levels->slots[slot];
    const struct gpu_result *result = run_result(run, slot);
    const char *skip = result->status == GPU_SKIPPED ? result->text : "";
    if (hidden_by_mig(run, gpu)) {
        leave_out(run, slot, CAUSE_GPU_SHARED, "shared through MIG", coverage);
        return;
    }
    if (result->cause == CAUSE_KERNELS_UNLOADABLE)
        troubles_add(&run->troubles, FINDING_KERNELS_UNLOADABLE, slot, "not checked, since %s",
                     skip);
    if (result->cause == CAUSE_NO_THREAD)
        troubles_add(&run->troubles, FINDING_PROBE_LIMITED, slot, "GPUs are not checked, since %s",
                     skip);
    if (*skip) {
        leave_out(run, slot, result->cause, skip, coverage);
        return;
    }
    if (run_passed(run, slot) || result->facts.lost || (!probe->reply.outcome && run->ended))
        return;

    enum finding_id kind = FINDING_GPU_FAILED;
    if (result->cause == CAUSE_NO_DRIVER)
        kind = FINDING_NO_DRIVER;
    else if (result->cause == CAUSE_NO_LIBRARY)
        kind = FINDING_NO_DRIVER_LIBRARY;
    else if (result->cause == CAUSE_HARDWARE)
        kind = FINDING_GPU_DAMAGED;
    else if (result->status == GPU_STUCK)
        kind = FINDING_GPU_HUNG;
    else if (result->wrong)
        kind = FINDING_GPU_WRONG;
    char *failure = run_failure(run, slot);
    troubles_add(&run->troubles, kind, slot, "%s%s",
                 kind == FINDING_GPU_WRONG ? "a test kernel gave " : "", failure);
    free(failure);
}

static void describe_software(const struct gpu_run *run, struct report_software *software)
{
    const struct probe_reply *reply = &run->probes[0].reply;
    software->gpu_name = must_strdup(run_result(run, 0)->facts.name);
    software->driver_version = must_strdup(reply->driver);
    software->cuda_version = must_strdup(reply->cuda);
    for (size_t i = 0; i < run->probe_count && !software->health_skipped; i++)
        if (*run->probes[i].reply.nvml_error)
            software->health_skipped = must_strdup(run->probes[i].reply.nvml_error);
}

void level_gpu(struct check *check)
{
    struct gpu_run *run = check->gpu_run;
    for (size_t i = 0; i < run->probe_count; i++)
        run_request_open(run, &run->probes[i]);
    for (size_t n = 0; n < run->node_count; n++) {
        struct probe_request *request = &run->probes[run->probe_of[run->nodes[n].first]].request;
        request->facts = true;
        request->watch_rdma = run->node_count > 1;
    }
    /* NCCL must not fail a step with one GPU, even by crashing as it loads. */
    run->probes[0].request.no_nccl = run->levels->slot_count == 1;
    run_ask(run, run->levels->timeout, run->levels->restart, "the check of each GPU");
    nccl_choice_keep(run);

    run->bytes = SIZE_MAX;
    for (size_t slot = 0; slot < run->levels->slot_count; slot++) {
        size_t capacity = run_result(run, slot)->capacity;
        if (capacity < run->bytes)
            run->bytes = capacity;
        run->slowest_open = fmax(run->slowest_open, run_result(run, slot)->took);
        judge_outcome(run, slot, &check->coverage);
    }
    find_fabrics(run);
    if (needs_network(run)) /* otherwise no node counts as having a port up */
        judge_rdma(run);
    judge_health(run);
    admit_unread_health(run);
    describe_software(run, check->software);
    run->ended |= *run->result->reason != '\0'; /* the later levels need every GPU open */
}

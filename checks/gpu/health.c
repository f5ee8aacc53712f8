/* health.c - decide from facts about GPUs and nodes what deserves a word. */
#include "checks/gpu/health.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_SHM_MIB = 512, /* NVIDIA advises 1 GiB, of which some may be in use */
    LEAST_MEMLOCK_KIB = 1024 * 1024,
    BOARD_NVLINKS = 18,      /* so many links are soldered, not bridged */
    HELD_MEMORY_SHARE = 200, /* an idle context takes a little more than 1/200 of a large GPU */
    HIDDEN_MEMORY_SHARE = 4, /* well above what the driver, ECC and a desktop take */
    MOST_MODELS = 64,
};

/* The best that any GPU of a model shows in this step. */
struct model {
    const char *name;
    int nvlinks, pcie_width;
};

struct models {
    struct model items[MOST_MODELS];
    size_t count;
};

/* NULL if there are too many. */
static struct model *find_model(struct models *models, const char *name)
{
    for (size_t i = 0; i < models->count; i++)
        if (strcmp(models->items[i].name, name) == 0)
            return &models->items[i];
    if (models->count == MOST_MODELS)
        return NULL;
    models->items[models->count] = (struct model){.name = name};
    return &models->items[models->count++];
}

static void judge_links(const struct gpu_facts *gpu, const struct model *best, size_t slot,
                        struct troubles *out)
{
    /* A PCIe contact address with no link up simply has no bridge. */
    bool wired = gpu->nvlinks > 0 || best->nvlinks >= BOARD_NVLINKS || gpu->on_board;
    if (gpu->nvlinks >= 0 && gpu->nvlinks < best->nvlinks && wired)
        troubles_add(out, FINDING_NVLINKS_DOWN, slot,
                     "%d NVLinks are up, where others of the model have %d", gpu->nvlinks,
                     best->nvlinks);

    /* Many servers give every contact address half its lanes, and a GPU on NVLink-C2C has a token
     * one. */
    int width = gpu->pcie_width;
    if (width > 0 && width < gpu->pcie_max_width &&
        (width < best->pcie_width || (width > 1 && 4 * width <= gpu->pcie_max_width)))
        troubles_add(out, FINDING_PCIE_NARROW, slot, "the PCIe link has %d of %d lanes", width,
                     gpu->pcie_max_width);
}

static void judge_memory_use(const struct gpu_facts *gpu, size_t slot, struct troubles *out)
{
    if (gpu->others == 1 && gpu->others_mib > gpu->total_mib / HELD_MEMORY_SHARE)
        troubles_add(out, FINDING_MEMORY_HELD, slot, "another process (%d) holds %d of %d MiB",
                     gpu->other_pid, gpu->others_mib, gpu->total_mib);
    else if (gpu->others_mib > gpu->total_mib / HELD_MEMORY_SHARE)
        troubles_add(out, FINDING_MEMORY_HELD, slot, "%d other processes hold %d of %d MiB",
                     gpu->others, gpu->others_mib, gpu->total_mib);
    else if (gpu->used_mib > gpu->total_mib / HIDDEN_MEMORY_SHARE) /* outside our container */
        troubles_add(out, FINDING_MEMORY_HELD, slot, "%d of %d MiB are in use already",
                     gpu->used_mib, gpu->total_mib);
}

static void judge_fabric(enum fabric_fault fault, size_t slot, struct troubles *out)
{
    const char *how = "is unhealthy";
    if (fault == FABRIC_NOT_READY)
        how = "is not ready";
    else if (fault == FABRIC_LOW_BANDWIDTH)
        how = "has degraded bandwidth";
    else if (fault == FABRIC_BAD_ROUTE)
        how = "has an unhealthy route";
    else if (fault == FABRIC_MISCONFIGURED)
        how = "is configured wrongly";
    if (fault != FABRIC_SOUND)
        troubles_add(out, fault == FABRIC_NOT_READY ? FINDING_FABRIC : FINDING_FABRIC_DEGRADED,
                     slot, "the NVLink fabric %s", how);
}

static void judge_recovery(enum recovery recovery, size_t slot, struct troubles *out)
{
    if (recovery == RECOVERY_RESET)
        troubles_add(out, FINDING_RESET_REQUIRED, slot, "the driver requires a reset of the GPU");
    else if (recovery == RECOVERY_REBOOT)
        troubles_add(out, FINDING_REBOOT_REQUIRED, slot,
                     "the driver requires a reboot of the node");
    else if (recovery != RECOVERY_NONE)
        troubles_add(out, FINDING_RECOVERY_PENDING, slot,
                     "the driver asks for its work to be drained, so that it can recover");
}

void health_judge_damage(const struct gpu_facts *gpu, size_t slot, struct troubles *out)
{
    if (gpu->ecc_errors > 0)
        troubles_add(out, FINDING_ECC, slot, "%d uncorrected ECC error%s since the last reset",
                     gpu->ecc_errors, gpu->ecc_errors == 1 ? "" : "s");
    if (gpu->remap_failed)
        troubles_add(out, FINDING_REMAP_FAILED, slot, "a bad memory row could not be remapped");
    else if (gpu->remap_pending)
        troubles_add(out, FINDING_REMAP_PENDING, slot,
                     "bad memory stays in use until a reset remaps it");
    if (gpu->slowdown)
        troubles_add(out, FINDING_SLOWDOWN, slot,
                     "in hardware slowdown, which halves the clocks or worse");
    else if (gpu->hot)
        troubles_add(out, FINDING_SLOWDOWN, slot,
                     "in thermal slowdown: too hot for its full clocks");
    judge_fabric(gpu->fabric_fault, slot, out);
    judge_recovery(gpu->recovery, slot, out);
}

void health_judge_gpus(const struct gpu_facts *gpus, size_t count, struct troubles *out)
{
    struct models models = {0};
    for (size_t slot = 0; slot < count; slot++) {
        struct model *best = find_model(&models, gpus[slot].name);
        if (best && gpus[slot].nvlinks > best->nvlinks)
            best->nvlinks = gpus[slot].nvlinks;
        if (best && gpus[slot].pcie_width > best->pcie_width)
            best->pcie_width = gpus[slot].pcie_width;
    }
    for (size_t slot = 0; slot < count; slot++) {
        const struct model *best = find_model(&models, gpus[slot].name);
        if (gpus[slot].lost) {
            troubles_add(out, FINDING_GPU_LOST, slot, "lost (fallen off the bus), as NVML reports");
            continue;
        }
        health_judge_damage(&gpus[slot], slot, out);
        judge_memory_use(&gpus[slot], slot, out);
        if (best)
            judge_links(&gpus[slot], best, slot, out);
    }
}

static const char *version_of(const struct node_facts *node, enum finding_id kind)
{
    return kind == FINDING_DRIVERS_DIFFER ? node->driver : node->nccl;
}

/* Names the nodes that do not have the commonest version. */
static void judge_versions(const struct node_facts *nodes, size_t count, enum finding_id kind,
                           const char *what, struct troubles *out)
{
    const char **versions = must_calloc(count, sizeof(*versions)), *usual = "";
    for (size_t i = 0; i < count; i++)
        versions[i] = version_of(&nodes[i], kind);
    qsort(versions, count, sizeof(*versions), strlist_compare);
    size_t most = 0;
    for (size_t i = 0, run = 0; i < count; i++) {
        run = i > 0 && strcmp(versions[i], versions[i - 1]) == 0 ? run + 1 : 1;
        if (*versions[i] && run >= most) {
            most = run;
            usual = versions[i];
        }
    }
    free(versions);
    for (size_t i = 0; i < count; i++) {
        const char *version = version_of(&nodes[i], kind);
        if (*version && strcmp(version, usual) != 0)
            troubles_add(out, kind, nodes[i].slot, "%s is version %s, but %s on %zu other node%s",
                         what, version, usual, most, most == 1 ? "" : "s");
    }
}

void health_judge_nodes(const struct node_facts *nodes, size_t count, struct troubles *out)
{
    for (size_t i = 0; i < count; i++) {
        const struct node_facts *node = &nodes[i];
        if (node->shm_mib >= 0 && node->shm_mib < LEAST_SHM_MIB)
            troubles_add(out, FINDING_SHM_SMALL, node->slot,
                         "/dev/shm has only %d MiB free; NCCL and data loaders die of a bus error "
                         "when it is full",
                         node->shm_mib);
        if (node->uses_rdma && node->memlock_kib >= 0 && node->memlock_kib < LEAST_MEMLOCK_KIB)
            troubles_add(out, FINDING_MEMLOCK_LOW, node->slot,
                         "the memlock limit is %d KiB, too low for RDMA", node->memlock_kib);
    }
    judge_versions(nodes, count, FINDING_DRIVERS_DIFFER, "the NVIDIA driver", out);
    judge_versions(nodes, count, FINDING_NCCLS_DIFFER, "NCCL", out);
}

/* trouble.c - what is wrong with single GPUs and nodes, gathered into few findings. */
#include "checks/gpu/trouble.h"
#include "common/text.h"
#include "common/hostlist.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FINDINGS_OF_A_KIND = 16, MOST_GPUS_NAMED = 4, LONGEST_NODE_LIST = 160 };

enum {
    FAULT = 1,      /* otherwise a warning */
    ABOUT_GPUS = 2, /* otherwise about nodes */
    EXCLUDE = 4,    /* another node would do better */
};

#define RESET "ask your administrator to reset the GPU, and to look for Xid errors in dmesg"
#define RESTART "ask your administrator to restart the node"
#define PEER_CURE                                                                                  \
    "ask your administrator to check NVLink, and PCIe ACS and IOMMU settings; NCCL_P2P_DISABLE=1 " \
    "avoids peer access, at some cost in speed"
#define NVLS_CURE                                                              \
    "set NCCL_NVLS_ENABLE=0, or ask your administrator to look at the log of " \
    "nvidia-fabricmanager, and to restart it if no job holds the slots"
#define SHM_CURE "give it 1 GiB or more (in a container, --shm-size=1g or --ipc=host)"
#define NCCL_CURE "NCCL_DEBUG=INFO with --ddp-on-fail=warn shows NCCL's own account"

static const struct {
    const char *name;
    unsigned traits;
    const char *cure;
} kinds[TROUBLE_KINDS] = {
    [TROUBLE_PROBE_CRASHED] = {"probe_crashed", FAULT | EXCLUDE,
                               "if the job had memory enough, ask your administrator to look for "
                               "Xid errors in dmesg"},
    [TROUBLE_PROBE_SILENT] = {"probe_silent", FAULT | EXCLUDE,
                              "ask your administrator whether nvidia-smi hangs there; if the node "
                              "is only slow, raise --ddp-timeout"},
    [TROUBLE_PROBE_ABSENT] = {"probe_absent", 0,
                              "run ddp-doctor there, and check LD_LIBRARY_PATH and LD_PRELOAD"},
    [TROUBLE_PROBE_LIMITED] =
        {"probe_limited", 0,
         "raise the limits on processes and on address space (ulimit -u, ulimit -v)"},
    [TROUBLE_KERNELS_UNLOADABLE] =
        {"gpu_kernels_unloadable", ABOUT_GPUS,
         "unset CUDA_DISABLE_PTX_JIT, or ask your administrator to build spank-ddp with a CUDA "
         "Toolkit that suits the driver and the GPU"},
    [TROUBLE_NO_DRIVER] = {"gpu_no_driver", FAULT | ABOUT_GPUS | EXCLUDE, NO_DRIVER_CURE},
    [TROUBLE_GPU_LOST] = {"gpu_lost", FAULT | ABOUT_GPUS | EXCLUDE, RESTART},
    [TROUBLE_GPU_FAILED] = {"gpu_failed", FAULT | ABOUT_GPUS | EXCLUDE, RESET},
    [TROUBLE_GPU_HUNG] = {"gpu_hung", FAULT | ABOUT_GPUS | EXCLUDE, RESET},
    [TROUBLE_GPU_WRONG] = {"gpu_wrong_result", FAULT | ABOUT_GPUS | EXCLUDE,
                           "ask your administrator to take the GPU out of service"},
    [TROUBLE_ECC] = {"gpu_ecc_errors", ABOUT_GPUS | EXCLUDE, RESET},
    [TROUBLE_REMAP_FAILED] = {"gpu_remap_failed", ABOUT_GPUS | EXCLUDE,
                              "ask your administrator to have the GPU replaced"},
    [TROUBLE_REMAP_PENDING] = {"gpu_remap_pending", ABOUT_GPUS | EXCLUDE, RESET},
    [TROUBLE_SLOWDOWN] = {"gpu_slowdown", ABOUT_GPUS | EXCLUDE,
                          "ask your administrator to check its cooling and power"},
    [TROUBLE_NVLINKS_DOWN] = {"gpu_nvlinks_down", ABOUT_GPUS | EXCLUDE,
                              "ask your administrator to look at nvidia-smi nvlink --status"},
    [TROUBLE_PCIE_NARROW] = {"gpu_pcie_narrow", ABOUT_GPUS | EXCLUDE,
                             "ask your administrator to check the card's seat and riser"},
    [TROUBLE_FABRIC] = {"gpu_fabric_not_ready", ABOUT_GPUS | EXCLUDE,
                        "ask your administrator to check nvidia-fabricmanager"},
    [TROUBLE_FABRIC_DEGRADED] =
        {"gpu_fabric_degraded", ABOUT_GPUS | EXCLUDE,
         "ask your administrator to look at Fabric in nvidia-smi -q, and at the NVLink switches"},
    [TROUBLE_RESET_REQUIRED] = {"gpu_reset_required", FAULT | ABOUT_GPUS | EXCLUDE, RESET},
    [TROUBLE_REBOOT_REQUIRED] = {"gpu_reboot_required", FAULT | ABOUT_GPUS | EXCLUDE, RESTART},
    [TROUBLE_RECOVERY_PENDING] =
        {"gpu_recovery_pending", ABOUT_GPUS | EXCLUDE,
         "ask your administrator to look at GPU Recovery Action in nvidia-smi -q"},
    [TROUBLE_MEMORY_HELD] = {"gpu_memory_held", ABOUT_GPUS | EXCLUDE,
                             "if that is not your own work, ask your administrator to end it"},
    [TROUBLE_SHM_SMALL] = {"shm_small", 0, SHM_CURE},
    [TROUBLE_MEMLOCK_LOW] = {"memlock_low", 0,
                             "run `ulimit -l unlimited` first, or ask your administrator for "
                             "LimitMEMLOCK=infinity and PropagateResourceLimitsExcept=MEMLOCK"},
    [TROUBLE_RDMA_DOWN] = {"rdma_port_down", 0, "ask your administrator to look at ibstat"},
    [TROUBLE_RDMA_SLOW] = {"rdma_port_slow", EXCLUDE,
                           "ask your administrator to look at ibstat, and at the port's cable"},
    [TROUBLE_RDMA_ERRORS] =
        {"rdma_errors_rising", 0,
         "ask your administrator to check the port's cable and its switch port"},
    [TROUBLE_SOCKETS] = {"nccl_on_sockets", 0,
                         "check NCCL_IB_DISABLE, NCCL_NET and NCCL_IB_HCA, the memlock limit, and "
                         "that libibverbs or the network's NCCL plugin is installed"},
    [TROUBLE_DRIVERS_DIFFER] = {"driver_versions_differ", 0,
                                "ask your administrator to install one driver on all nodes"},
    [TROUBLE_NCCLS_DIFFER] = {"nccl_versions_differ", 0, "use the same NCCL on all nodes"},
    [TROUBLE_PEER_GPU] = {"peer_gpu_failed", FAULT | ABOUT_GPUS | EXCLUDE, PEER_CURE},
    [TROUBLE_PEER_PAIR] = {"peer_pair_failed", FAULT | ABOUT_GPUS | EXCLUDE, PEER_CURE},
    [TROUBLE_PEER_NODE] = {"peer_node_failed", FAULT | EXCLUDE, PEER_CURE},
    [TROUBLE_PEER_PCIE] = {"peer_pcie_failed", ABOUT_GPUS,
                           "NCCL may never take that path; if the program copies between GPUs "
                           "itself, ask your administrator to check PCIe ACS and IOMMU settings"},
    [TROUBLE_PEER_SLOW] = {"peer_slow", ABOUT_GPUS | EXCLUDE,
                           "ask your administrator to look at nvidia-smi nvlink --status, and at "
                           "the GPU's PCIe link"},
    [TROUBLE_PEER_ACCESS] = {"peer_access_missing", ABOUT_GPUS | EXCLUDE,
                             "ask your administrator to look at nvidia-smi topo -p2p r"},
    [TROUBLE_NCCL_GPU] = {"nccl_gpu_failed", FAULT | ABOUT_GPUS | EXCLUDE, NCCL_CURE},
    [TROUBLE_NCCL_PAIR] = {"nccl_pair_failed", FAULT | ABOUT_GPUS | EXCLUDE, NCCL_CURE},
    [TROUBLE_NCCL_NODE] = {"nccl_node_failed", FAULT | EXCLUDE, NCCL_CURE},
    [TROUBLE_NCCL_UNEXPLAINED] = {"nccl_failed", FAULT,
                                  "check the job's NCCL_* variables and --ddp-timeout; " NCCL_CURE},
    [TROUBLE_NCCL_UNUSABLE] = {"nccl_unusable", 0,
                               "put the NCCL that your program uses on LD_LIBRARY_PATH, or ask "
                               "your administrator to set nccl="},
    [TROUBLE_NCCL_PASSED_OVER] = {"nccl_passed_over", 0,
                                  "if your program loads the unusable one, it will fail: install "
                                  "an NCCL that suits the driver and the GPU in its place"},
    [TROUBLE_NCCL_LONE_GPU] = {"nccl_failed_on_one_gpu", 0,
                               "a program on one GPU seldom needs NCCL; if yours does, check the "
                               "job's NCCL_* variables, and run it with NCCL_DEBUG=INFO"},
    [TROUBLE_SHM_NODE] = {"nccl_shm_full", FAULT | EXCLUDE,
                          "remove your own files there, or ask your administrator to empty it"},
    [TROUBLE_SHM_SHARED] = {"nccl_shm_full", FAULT, SHM_CURE},
    [TROUBLE_NVLS_NODE] = {"nvls_slots_used_up", FAULT | EXCLUDE, NVLS_CURE},
    [TROUBLE_NVLS_SHARED] = {"nvls_slots_used_up", FAULT, NVLS_CURE},
    [TROUBLE_NVLS_OFF] = {"nvls_unavailable", 0,
                          "large all-reduces may be slower; ask your administrator to look at the "
                          "log of nvidia-fabricmanager"},
    [TROUBLE_NCCL_CONFINED] = {"nccl_gpus_confined", 0,
                               "if the program uses NCCL, ask for --gpus-per-node and no GPU "
                               "binding of Slurm's, or set NCCL_P2P_DISABLE=1"},
};

bool trouble_is_fault(enum trouble_kind kind)
{
    return kinds[kind].traits & FAULT;
}

void troubles_add(struct troubles *list, enum trouble_kind kind, size_t slot, const char *format,
                  ...)
{
    va_list args;
    va_start(args, format);
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] = (struct trouble){kind, slot, must_vformat(format, args)};
    va_end(args);
}

void troubles_clear(struct troubles *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].detail);
    free(list->items);
    *list = (struct troubles){0};
}

static int by_slot(const void *left, const void *right)
{
    const struct trouble *a = left, *b = right;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

static int by_kind_and_detail(const void *left, const void *right)
{
    const struct trouble *a = left, *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->detail, b->detail);
}

/* A GPU that the driver does not show has no address, only a place among the node's. */
static char *gpu_label(const struct gpu_levels *levels, size_t slot)
{
    const struct gpu_slot *slots = levels->slots;
    if (*slots[slot].pci)
        return must_strdup(slots[slot].pci);
    size_t first = slot;
    while (first > 0 && slots[first - 1].node == slots[slot].node)
        first--;
    return must_format("#%zu", slot - first);
}

static char *subject(const struct strlist *nodes, const struct strlist *labels)
{
    struct text text = {0};
    if (labels->count > MOST_GPUS_NAMED || (labels->count && nodes->count > 1)) {
        text_printf(&text, "%zu GPUs on ", labels->count);
    } else if (labels->count) {
        char *joined = strlist_join(labels, ", ");
        text_printf(&text, "GPU%s %s on ", text_plural((long)labels->count), joined);
        free(joined);
    }
    char *names = hostlist_compress(nodes);
    if (strlen(names) <= LONGEST_NODE_LIST)
        text_printf(&text, "%s", names);
    else
        text_printf(&text, "%s and %zu other nodes", nodes->items[0], nodes->count - 1);
    free(names);
    return text_take(&text);
}

static void report_group(struct trouble *group, size_t count, bool alike,
                         const struct gpu_levels *levels, struct findings *out)
{
    unsigned traits = kinds[group->kind].traits;
    struct strlist nodes = {0}, labels = {0}, gpus = {0};
    qsort(group, count, sizeof(*group), by_slot);
    for (size_t i = 0; i < count; i++) {
        int node = levels->slots[group[i].slot].node;
        if (i == 0 || node != levels->slots[group[i - 1].slot].node)
            strlist_add(&nodes, levels->node_names[node]);
        if ((traits & ABOUT_GPUS) && (i == 0 || group[i].slot != group[i - 1].slot)) {
            char *label = gpu_label(levels, group[i].slot);
            strlist_add(&labels, label);
            strlist_addf(&gpus, "%s:%s", levels->node_names[node], label);
            free(label);
        }
    }
    char *who = subject(&nodes, &labels);
    struct finding *finding = findings_add(out, traits & FAULT ? SEVERITY_FAULT : SEVERITY_WARNING,
                                           kinds[group->kind].name, "%s: %s%s", who,
                                           alike ? "" : "for one, ", group->detail);
    finding_set_cure(finding, "%s", kinds[group->kind].cure);
    for (size_t i = 0; (traits & EXCLUDE) && i < nodes.count; i++)
        strlist_add(&finding->exclude, nodes.items[i]);
    finding->nodes = nodes;
    finding->gpus = gpus;
    strlist_clear(&labels);
    free(who);
}

void troubles_report(struct troubles *list, const struct gpu_levels *levels, struct findings *out)
{
    size_t reported[TROUBLE_KINDS] = {0};
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), by_kind_and_detail);
    for (size_t first = 0, count; first < list->count; first += count) {
        struct trouble *group = &list->items[first];
        bool takes_the_rest = ++reported[group->kind] == MOST_FINDINGS_OF_A_KIND, alike = true;
        for (count = 1; first + count < list->count && group[count].kind == group->kind; count++) {
            bool same = strcmp(group[count].detail, group->detail) == 0;
            if (!same && !takes_the_rest)
                break;
            alike &= same;
        }
        report_group(group, count, alike, levels, out);
    }
    troubles_clear(list);
}

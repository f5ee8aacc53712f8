/* idle_gpus.c - GPUs that the step holds and does not use. */
#include "agent/watch/idle_gpus.h"

static bool sits_on(const struct task_view *view, const struct sampled_gpu *gpu)
{
    for (size_t i = 0; i < gpu->pid_count; i++)
        if (proc_list_find(&view->processes, gpu->pids[i]))
            return true;
    return false;
}

struct idle_gpus idle_gpus_measure(const struct gpu_sample *sample, const struct task_view *views,
                                   size_t task_count)
{
    struct idle_gpus idle_gpus = {.sample = sample};
    const struct sampled_gpu *busy = NULL;
    bool known = sample->count > 0;
    for (size_t i = 0; i < sample->count; i++) {
        const struct sampled_gpu *gpu = &sample->gpus[i];
        if (gpu->lost)
            return (struct idle_gpus){IDLE_NONE, 0, sample};
        known &= gpu->pids_known;
        /* In a container, NVML may hide the processes of a GPU that is at work. */
        if (gpu->pid_count > 0 || gpu->use > 0) {
            idle_gpus.used++;
            busy = gpu;
        }
    }
    bool together = idle_gpus.used == 1;
    for (size_t id = 0; together && task_count > 1 && id < task_count; id++)
        together = sits_on(&views[id], busy);
    idle_gpus.kind = IDLE_ONE_GPU;
    if (!known)
        idle_gpus.kind = IDLE_UNKNOWN;
    else if (idle_gpus.used == sample->count)
        idle_gpus.kind = IDLE_NONE;
    else if (!together)
        idle_gpus.kind = IDLE_SOME;
    else if (task_count == 1)
        idle_gpus.kind = IDLE_ONE_TASK;
    return idle_gpus;
}

static struct finding *raise_idle_gpus(const struct idle_gpus *idle_gpus, const struct node *node,
                                       struct findings *out)
{
    size_t gpus = idle_gpus->sample->count, idle = gpus - idle_gpus->used;
    if (idle_gpus->kind == IDLE_ONE_GPU)
        return findings_raise(
            out, FINDING_RANKS_ON_ONE_GPU,
            "all %zu %ss on %s use the same GPU, and its other %zu ha%s no process",
            node->task_count, node->noun, node->name, idle, idle > 1 ? "ve" : "s");
    if (idle_gpus->kind == IDLE_SOME || node->request.origin.by_ddp_run)
        return findings_raise(out, FINDING_IDLE_GPUS,
                              "%zu of the step's %zu GPU%s on %s ha%s no process, while others are "
                              "in use",
                              idle, gpus, text_plural((long)gpus), node->name,
                              idle > 1 ? "ve" : "s");
    struct finding *finding =
        findings_raise(out, FINDING_ONE_TASK_MANY_GPUS,
                       "the one task on %s holds %zu GPUs, and uses only one", node->name, gpus);
    finding_complete_cure(finding, "%zu", gpus);
    return finding;
}

void idle_gpus_describe(const struct idle_gpus *idle_gpus, const struct node *node,
                        struct findings *out)
{
    if (idle_gpus->kind == IDLE_NONE || idle_gpus->kind == IDLE_UNKNOWN)
        return;
    struct finding *finding = raise_idle_gpus(idle_gpus, node, out);
    strlist_add(&finding->nodes, node->name);
    for (size_t i = 0; i < idle_gpus->sample->count; i++) {
        const struct sampled_gpu *gpu = &idle_gpus->sample->gpus[i];
        if (gpu->pid_count == 0 && gpu->use <= 0)
            strlist_addf(&finding->gpus, "%s:%s", node->name, gpu->pci);
    }
}

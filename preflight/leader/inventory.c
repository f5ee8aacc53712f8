/* inventory.c - find a node's GPUs and topology, and place its tasks.
 *
 * Only CUDA knows which device an entry of CUDA_VISIBLE_DEVICES stands for, so a probe lists them:
 * the leader's where all tasks see the same GPUs, and each task's own where they do not. */
#include "preflight/leader/inventory.h"
#include "common/clock.h"
#include "gpu_bind/machine.h"
#include "findings/findings.h"
#include "checks/gpu/trouble.h"
#include "wire/json.h"
#include "preflight/leader/binding.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define TOPOLOGY_SECONDS 20

struct gpus {
    struct strlist entries, pci, uuids;
    const char *name;
    bool foreign;
};

static bool has_own_lists(const struct leader *leader)
{
    const char *step_gpus = leader->task->request.step_gpus;
    for (long i = 0; *step_gpus && i < leader->task->local_count; i++)
        if (strcmp(json_text(leader->tasks[i].hello, "gpus"), step_gpus) != 0)
            return true;
    return false;
}

static bool needs_lists(const struct task *task)
{
    const struct request *request = &task->request;
    return task->checks && (*request->step_gpus || request->free_gpus) &&
           (task_checks_gpus(task) || request->options.bind != BIND_NONE);
}

static void await_lists(struct leader *leader, long count, struct findings *findings)
{
    const struct task *task = leader->task;
    double deadline = clock_awake() + task->timeouts.gpu;
    for (long i = 0; i < count; i++)
        leader_ask_for_list(leader, i);
    for (long i = 0; i < count; i++) {
        while (!leader->tasks[i].list && clock_awake() < deadline && leader_pump(leader, deadline))
            continue;
        if (leader->tasks[i].list)
            continue;
        const char *name = task->request.node_name;
        bool fault = *task->request.step_gpus && task_checks_gpus(task);
        finding_blame(findings_add(findings, fault ? SEVERITY_FAULT : SEVERITY_WARNING,
                                   "driver_hang",
                                   "the CUDA driver on %s did not start within %.0f s", name,
                                   task->timeouts.gpu),
                      name);
        return;
    }
}

/* Adds the GPUs of one CUDA_VISIBLE_DEVICES. A granted one counts even if the driver hides it. */
static void add_gpus(struct gpus *gpus, const char *visible, const json_t *list, bool granted)
{
    const json_t *shown = json_object_get(list, "gpus");
    struct strlist entries = {0};
    strlist_split(&entries, visible, ",");
    gpus->foreign |= json_flag(list, "foreign");
    size_t count = gpus->foreign ? 0 : granted ? entries.count : json_array_size(shown);
    for (size_t i = 0; i < count; i++) {
        const json_t *gpu = json_array_get(shown, i);
        if (i < entries.count)
            strlist_add(&gpus->entries, entries.items[i]);
        else
            strlist_addf(&gpus->entries, "%zu", i);
        strlist_add(&gpus->pci, json_text(gpu, "pci"));
        strlist_add(&gpus->uuids, json_text(gpu, "uuid"));
        const char *name = json_text(gpu, "name");
        gpus->name = !gpus->name || strcmp(gpus->name, name) == 0 ? name : "";
    }
    strlist_clear(&entries);
}

/* Where Slurm grants no GPUs, the program may not want any, so this only warns. */
static void warn_of_broken_driver(const char *name, const json_t *list, struct findings *findings)
{
    if (!json_flag(list, "broken"))
        return;
    struct finding *finding = findings_add(findings, SEVERITY_WARNING, "gpu_no_driver",
                                           "%s: its GPUs are neither usable nor checked: %s", name,
                                           json_text(list, "error"));
    finding_blame(finding, name);
    finding_set_cure(finding, NO_DRIVER_CURE);
}

static void find_gpus(struct leader *leader, bool own_lists, struct place_rank_input *ranks,
                      struct gpus *gpus, struct findings *findings)
{
    const struct task *task = leader->task;
    bool granted = *task->request.step_gpus;
    json_t *remembered = own_lists ? NULL : json_object_get(leader->memo, "list");
    long lists = own_lists ? task->local_count : 1;
    if (needs_lists(task) && !remembered)
        await_lists(leader, lists, findings);
    if (!granted)
        warn_of_broken_driver(task->request.node_name, leader->tasks[0].list, findings);
    for (long i = 0; i < lists && (granted || task->request.free_gpus); i++) {
        ranks[i].first_gpu = (int)gpus->pci.count;
        add_gpus(gpus, json_text(leader->tasks[i].hello, "gpus"),
                 remembered ? remembered : leader->tasks[i].list, granted);
        ranks[i].gpu_count = (int)gpus->pci.count - ranks[i].first_gpu;
    }
    if (!own_lists)
        leader->gpu_list = json_incref(remembered ? remembered : leader->tasks[0].list);
}

static json_t *load_machine(void *slot, const json_t *input)
{
    char error[256] = "";
    *(struct machine * _Atomic *)slot =
        machine_load(NULL, json_flag(input, "devices"), error, sizeof(error));
    return json_of_text(error);
}

static struct machine *read_topology(struct leader *leader, bool devices, struct findings *findings)
{
    static struct machine *_Atomic loaded; /* a load that hangs outlives this call */
    const struct task *task = leader->task;
    double seconds = task->timeouts.gpu < TOPOLOGY_SECONDS ? task->timeouts.gpu : TOPOLOGY_SECONDS;
    struct job *job = job_start(load_machine, &loaded, json_pack("{sb}", "devices", devices));
    json_t *error = leader_await(leader, job, clock_awake() + seconds);
    struct machine *machine = error ? loaded : NULL;
    if (!machine) {
        const char *name = task->request.node_name;
        struct finding *finding =
            findings_add(findings, SEVERITY_WARNING, "no_topology",
                         "the topology of %s did not load (%s), so its tasks keep their CPUs", name,
                         error ? json_string_value(error) : "hwloc hangs");
        strlist_add(&finding->nodes, name);
        finding_set_cure(finding, "try ddp-doctor plan on that node");
    }
    json_decref(error);
    return machine;
}

static bool wants_topology(const struct task *task, size_t gpus)
{
    return task->checks && !task->request.batch && task->request.options.bind != BIND_NONE &&
           (task->local_count > 1 || gpus > 0);
}

json_t *inventory_take(struct leader *leader)
{
    const struct task *task = leader->task;
    const struct request *request = &task->request;
    struct findings findings = {0};
    struct gpus gpus = {0};
    struct place_rank_input *ranks = must_calloc((size_t)task->local_count, sizeof(*ranks));
    for (long i = 0; i < task->local_count; i++)
        ranks[i].cpus = json_text(leader->tasks[i].hello, "cpus");

    /* Where GPUs are granted, the topology loads while the probes start the driver. */
    bool own_lists = has_own_lists(leader), granted = *request->step_gpus;
    struct machine *machine = NULL;
    if (granted && wants_topology(task, 1))
        machine = read_topology(leader, true, &findings);
    find_gpus(leader, own_lists, ranks, &gpus, &findings);
    if (!granted && wants_topology(task, gpus.pci.count))
        machine = read_topology(leader, gpus.pci.count > 0, &findings);

    json_t *inventory =
        binding_decide(machine, &(struct binding_input){
                                    .place = {.ranks = ranks,
                                              .rank_count = (size_t)task->local_count,
                                              .gpu_pci = (const char *const *)gpus.pci.items,
                                              .gpu_count = gpus.pci.count,
                                              .fixed_cpus = request->fixed_cpus,
                                              .fixed_gpus = own_lists},
                                    .ranks = task->local_ranks,
                                    .entries = gpus.entries.items,
                                    .identities = gpus.uuids.items,
                                    .mode = request->options.bind,
                                    .keep_all_visible = request->by_default,
                                });
    size_t count =
        own_lists ? json_array_size(json_object_get(inventory, "slots")) : gpus.pci.count;
    json_object_update_new(inventory,
                           json_pack("{ss si ss sI sb so}", "op", "inventory", "gpus", (int)count,
                                     "gpu_name", gpus.name ? gpus.name : "", "cpus",
                                     (json_int_t)request->node_cpus, "foreign", gpus.foreign,
                                     "findings", findings_to_json(&findings)));
    machine_destroy(machine);
    findings_clear(&findings);
    strlist_clear(&gpus.entries);
    strlist_clear(&gpus.pci);
    strlist_clear(&gpus.uuids);
    free(ranks);
    return inventory;
}

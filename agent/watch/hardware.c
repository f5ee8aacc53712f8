/* hardware.c - what happens to the step's GPUs and the node's RDMA ports while it runs. */
#include "agent/watch/hardware.h"
#include "gpu/host_facts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAMPLE_SECONDS 10
#define TAKE_SECONDS 0.2
#define EXTRA_LOOK_SECONDS 2 /* for NVML to answer when a task has ended */
#define RDMA_SECONDS 30
#define DRIVER_SECONDS 120
#define XID_OFF_THE_BUS 79
#define MOST_EVENTS 64

struct rdma_look {
    struct strlist seen, failures;
};

static void look_at_rdma(void *data)
{
    struct rdma_look *look = data;
    host_facts_rdma_failures(&look->seen, &look->failures);
}

/* A sick adapter takes a minute over each reading, so a thread makes them. */
static void start_rdma_look(struct hardware *hardware, double now)
{
    struct rdma_look look = {.seen = hardware->rdma_seen};
    hardware->next_rdma = now + RDMA_SECONDS;
    hardware->rdma_worker = worker_start(look_at_rdma, &look, sizeof(look));
}

void hardware_open(struct hardware *hardware, const struct node *node)
{
    *hardware = (struct hardware){node, .log.fd = -1};
    start_rdma_look(hardware, node->started); /* a port has failed only if it was up before */
    if (!node->gpus.count)
        return;
    hardware->log = xid_log_open(false);
    /* NVML passes on only the Xids that come after it has started. */
    hardware->sampler = gpu_sampler_start(&node->gpus, node->request.env.items);
}

/* The job's next step is then checked afresh. */
static void end_reuse(const struct hardware *hardware)
{
    const char *path = hardware->node->request.slurm.check_cache_path;
    if (path && *path)
        unlink(path);
}

/* Slurm may kill the agent before its last look is done, and nothing then vouches for the GPUs. The
 * owner's execute bit says so to the next step; see check_cache.c. */
static void doubt_reuse(const struct hardware *hardware, bool doubted)
{
    const char *path = hardware->node->request.slurm.check_cache_path;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    fchmod(fd, doubted ? 0700 : 0600);
    close(fd);
}

/* False if it was told before. */
static bool is_new(struct hardware *hardware, const char *subject, const char *event, int number)
{
    char *key = must_format("%s %s %d", subject, event, number);
    bool fresh = hardware->told.count < MOST_EVENTS && !strlist_has(&hardware->told, key);
    if (fresh)
        strlist_add(&hardware->told, key);
    free(key);
    return fresh;
}

static void raise_for_gpu(const struct hardware *hardware, enum finding_id id, const char *pci,
                          const char *what, struct node_status *status)
{
    const char *name = hardware->node->name;
    struct finding *finding =
        findings_raise(&status->events, id, "GPU %s on %s %s", pci, name, what);
    strlist_addf(&finding->gpus, "%s:%s", name, pci);
    if (id != FINDING_PROGRAM_XID)
        end_reuse(hardware);
    if (catalogue[id].first_hand)
        finding_blame(finding, name);
    else
        strlist_add(&finding->nodes, name);
}

/* A loss can end the step, which a node whose tasks have all ended must not ask for. */
static void note_loss(const struct hardware *hardware, struct node_status *status)
{
    status->lost_gpu |= !hardware->tasks_ended;
}

static void tell_recovery(struct hardware *hardware, const struct sampled_gpu *gpu,
                          struct node_status *status)
{
    static const struct {
        enum finding_id id;
        const char *what;
    } needs[] = {
        [RECOVERY_DRAIN] = {FINDING_RECOVERY_PENDING, "must be drained, says the driver"},
        [RECOVERY_RESET] = {FINDING_RESET_REQUIRED, "needs a reset, says the driver"},
        [RECOVERY_REBOOT] = {FINDING_REBOOT_REQUIRED, "needs a reboot, says the driver"},
    };
    if (gpu->recovery != RECOVERY_NONE && gpu->recovery < COUNT_OF(needs) &&
        is_new(hardware, gpu->pci, "recovery", (int)gpu->recovery))
        raise_for_gpu(hardware, needs[gpu->recovery].id, gpu->pci, needs[gpu->recovery].what,
                      status);
}

/* Before the first sample, only the check can tell; -1 if it cannot either. */
static int earlier_ecc_errors(const struct hardware *hardware, size_t gpu)
{
    if (gpu < hardware->sample.count)
        return hardware->sample.gpus[gpu].ecc_errors;
    return hardware->node->plan.sound_gpus ? 0 : -1;
}

static void tell_xid(struct hardware *hardware, const char *pci, int code, enum xid_kind kind,
                     struct node_status *status)
{
    static const enum finding_id ids[] = {[XID_PROGRAM] = FINDING_PROGRAM_XID,
                                          [XID_OTHER] = FINDING_OTHER_XID,
                                          [XID_FATAL] = FINDING_FATAL_XID};
    if (code == XID_OFF_THE_BUS)
        note_loss(hardware, status);
    if (!is_new(hardware, pci, kind == XID_FATAL ? "fatal xid" : "xid", code))
        return;
    char *xid = xid_describe(code), *what = must_format("has reported %s", xid);
    raise_for_gpu(hardware, ids[kind], pci, what, status);
    free(what);
    free(xid);
}

void hardware_compare(struct hardware *hardware, struct gpu_sample sample,
                      struct node_status *status)
{
    for (size_t i = 0; i < sample.count; i++) {
        const struct sampled_gpu *gpu = &sample.gpus[i];
        int ecc_errors = earlier_ecc_errors(hardware, i);
        if (gpu->lost)
            note_loss(hardware, status);
        if (gpu->lost && is_new(hardware, gpu->pci, "lost", 0))
            raise_for_gpu(hardware, FINDING_GPU_LOST, gpu->pci,
                          "is lost: the driver cannot reach it", status);
        if (ecc_errors >= 0 && gpu->ecc_errors > ecc_errors && is_new(hardware, gpu->pci, "ecc", 0))
            raise_for_gpu(hardware, FINDING_ECC, gpu->pci, "has new uncorrected ECC errors",
                          status);
        for (size_t k = 0; k < gpu->xid_count; k++)
            tell_xid(hardware, gpu->pci, gpu->xids[k], xid_kind(gpu->xids[k]), status);
        tell_recovery(hardware, gpu, status);
    }
    wire_clear(&gpu_sample_type, &hardware->sample);
    hardware->sample = sample;
}

static void ask_for_sample(struct hardware *hardware, struct node_status *status)
{
    const struct node *node = hardware->node;
    if (gpu_sampler_waited(hardware->sampler) >= DRIVER_SECONDS && is_new(hardware, "", "hang", 0))
        strlist_add(&findings_raise(&status->events, FINDING_DRIVER_SILENT,
                                    "the GPU driver on %s has not answered for %d s", node->name,
                                    DRIVER_SECONDS)
                         ->nodes,
                    node->name);
    gpu_sampler_ask(hardware->sampler);
}

static void follow_rdma(struct hardware *hardware, double now, struct node_status *status)
{
    struct rdma_look look = {0};
    if (!hardware->rdma_worker && now >= hardware->next_rdma) {
        start_rdma_look(hardware, now);
    } else if (hardware->rdma_worker && worker_done(hardware->rdma_worker)) {
        worker_finish(hardware->rdma_worker, &look);
        hardware->rdma_worker = NULL;
        hardware->rdma_seen = look.seen;
    }
    const char *name = hardware->node->name;
    for (size_t i = 0; i < look.failures.count; i++)
        if (is_new(hardware, look.failures.items[i], "rdma", 0))
            strlist_add(&findings_raise(&status->events, FINDING_RDMA_DOWN,
                                        "an RDMA port of %s has failed: %s", name,
                                        look.failures.items[i])
                             ->nodes,
                        name);
    if (look.failures.count)
        end_reuse(hardware);
    strlist_clear(&look.failures);
}

static void read_log(struct hardware *hardware, struct node_status *status)
{
    for (struct xid xid; xid_log_next(&hardware->log, &xid);)
        if (strlist_has(&hardware->node->gpus, xid.pci))
            tell_xid(hardware, xid.pci, xid.code, xid.kind, status);
}

void hardware_look(struct hardware *hardware, double now, struct node_status *status)
{
    read_log(hardware, status);
    if (hardware->sampler && now >= hardware->next_sample) {
        hardware->next_sample = now + SAMPLE_SECONDS;
        ask_for_sample(hardware, status);
    }
    follow_rdma(hardware, now, status);
}

void hardware_look_again(struct hardware *hardware, double now, struct node_status *status)
{
    hardware->tasks_ended = status->running == 0;
    read_log(hardware, status);
    if (!hardware->sampler || gpu_sampler_fd(hardware->sampler) < 0)
        return;
    if (hardware->tasks_ended)
        doubt_reuse(hardware, true);
    /* A sample that is owed already may have been taken too early. */
    hardware->samples_due = gpu_sampler_waited(hardware->sampler) > 0 ? 2 : 1;
    hardware->samples_deadline = now + EXTRA_LOOK_SECONDS;
    gpu_sampler_ask(hardware->sampler);
}

bool hardware_take_sample(struct hardware *hardware, double now, struct node_status *status)
{
    struct gpu_sample sample;
    if (!hardware->sampler || (now < hardware->next_take && !hardware->samples_due))
        return false;
    hardware->next_take = now + TAKE_SECONDS;
    if (gpu_sampler_take(hardware->sampler, &sample)) {
        hardware_compare(hardware, sample, status);
        if (hardware->samples_due && --hardware->samples_due)
            gpu_sampler_ask(hardware->sampler);
        else if (hardware->tasks_ended)
            doubt_reuse(hardware, false);
        return true;
    }
    if (hardware->samples_due && now >= hardware->samples_deadline) {
        hardware->samples_due = 0;
        end_reuse(hardware); /* nothing vouches for the GPUs any more */
    }
    return false;
}

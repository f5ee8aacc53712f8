/* hardware.c - what happens to the step's GPUs and the node's RDMA ports while it runs. */
#include "watch/hardware.h"
#include "probe/host_facts.h"
#include "watch/spawn.h"

#include <stdlib.h>

#define SAMPLE_SECONDS 10
#define TAKE_SECONDS 0.2
#define RDMA_SECONDS 30
#define DRIVER_SECONDS 120
#define XID_OFF_THE_BUS 79
#define MOST_EVENTS 64

void hardware_open(struct hardware *hardware, const struct node *node)
{
    *hardware = (struct hardware){node, .log.fd = -1};
    if (node->orders.gpus.count)
        hardware->log = xid_log_open(false);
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
                          const char *what, struct news *news)
{
    const char *name = hardware->node->name;
    struct finding *finding = findings_raise(&news->events, id, "GPU %s on %s %s", pci, name, what);
    strlist_addf(&finding->gpus, "%s:%s", name, pci);
    if (catalogue[id].first_hand)
        finding_blame(finding, name);
    else
        strlist_add(&finding->nodes, name);
}

static void tell_xid(struct hardware *hardware, const char *pci, int code, struct news *news)
{
    static const enum finding_id ids[] = {[XID_PROGRAM] = FINDING_PROGRAM_XID,
                                          [XID_OTHER] = FINDING_OTHER_XID,
                                          [XID_FATAL] = FINDING_FATAL_XID};
    news->lost_gpu |= code == XID_OFF_THE_BUS;
    if (!is_new(hardware, pci, "xid", code))
        return;
    char *xid = xid_describe(code), *what = must_format("has reported %s", xid);
    raise_for_gpu(hardware, ids[xid_kind(code)], pci, what, news);
    free(what);
    free(xid);
}

void hardware_compare(struct hardware *hardware, struct gpu_sample sample, struct news *news)
{
    const struct gpu_sample *before = &hardware->sample;
    for (size_t i = 0; i < sample.count; i++) {
        const struct sampled_gpu *gpu = &sample.gpus[i];
        news->lost_gpu |= gpu->lost;
        if (gpu->lost && is_new(hardware, gpu->pci, "lost", 0))
            raise_for_gpu(hardware, FINDING_GPU_LOST, gpu->pci,
                          "is lost: the driver cannot reach it", news);
        if (i < before->count && before->gpus[i].ecc_errors >= 0 &&
            gpu->ecc_errors > before->gpus[i].ecc_errors && is_new(hardware, gpu->pci, "ecc", 0))
            raise_for_gpu(hardware, FINDING_ECC, gpu->pci, "has new uncorrected ECC errors", news);
        for (size_t k = 0; k < gpu->xid_count; k++)
            tell_xid(hardware, gpu->pci, gpu->xids[k], news);
    }
    wire_clear(&gpu_sample_type, &hardware->sample);
    hardware->sample = sample;
}

static void ask_for_sample(struct hardware *hardware, struct news *news)
{
    const struct node *node = hardware->node;
    if (!hardware->sampler) {
        struct strlist env = {0};
        watch_environment(node->request.env.items, &env);
        hardware->sampler = gpu_sampler_start(&node->orders.gpus, env.items);
        strlist_clear(&env);
    }
    if (gpu_sampler_waited(hardware->sampler) >= DRIVER_SECONDS && is_new(hardware, "", "hang", 0))
        strlist_add(&findings_raise(&news->events, FINDING_DRIVER_SILENT,
                                    "the GPU driver on %s has not answered for %d s", node->name,
                                    DRIVER_SECONDS)
                         ->nodes,
                    node->name);
    gpu_sampler_ask(hardware->sampler);
}

struct rdma_look {
    struct strlist seen, failures;
};

static void look_at_rdma(void *data)
{
    struct rdma_look *look = data;
    host_facts_rdma_failures(&look->seen, &look->failures);
}

/* A sick adapter takes a minute over each reading, so a thread makes them. */
static void follow_rdma(struct hardware *hardware, double now, struct news *news)
{
    struct rdma_look look = {.seen = hardware->rdma_seen};
    if (!hardware->rdma_worker && now >= hardware->next_rdma) {
        hardware->next_rdma = now + RDMA_SECONDS;
        hardware->rdma_worker = worker_start(look_at_rdma, &look, sizeof(look));
    } else if (hardware->rdma_worker && worker_done(hardware->rdma_worker)) {
        worker_finish(hardware->rdma_worker, &look);
        hardware->rdma_worker = NULL;
        hardware->rdma_seen = look.seen;
    }
    const char *name = hardware->node->name;
    for (size_t i = 0; i < look.failures.count; i++)
        if (is_new(hardware, look.failures.items[i], "rdma", 0))
            strlist_add(&findings_raise(&news->events, FINDING_RDMA_DOWN,
                                        "an RDMA port of %s has failed: %s", name,
                                        look.failures.items[i])
                             ->nodes,
                        name);
    strlist_clear(&look.failures);
}

void hardware_look(struct hardware *hardware, double now, struct news *news)
{
    const struct strlist *gpus = &hardware->node->orders.gpus;
    for (struct xid xid; xid_log_next(&hardware->log, &xid);)
        if (strlist_has(gpus, xid.pci))
            tell_xid(hardware, xid.pci, xid.code, news);
    if (gpus->count && now >= hardware->next_sample) {
        hardware->next_sample = now + SAMPLE_SECONDS;
        ask_for_sample(hardware, news);
    }
    follow_rdma(hardware, now, news);
}

bool hardware_take_sample(struct hardware *hardware, double now, struct news *news)
{
    struct gpu_sample sample;
    if (!hardware->sampler || now < hardware->next_take)
        return false;
    hardware->next_take = now + TAKE_SECONDS;
    if (!gpu_sampler_take(hardware->sampler, &sample))
        return false;
    hardware_compare(hardware, sample, news);
    return true;
}

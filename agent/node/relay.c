/* relay.c - a task's GPU probe, which the task runs with the program's environment. */
#include "agent/node/relay.h"
#include "gpu/client.h"

#include <math.h>
#include <stdlib.h>

struct relay {
    const struct task *task;
    const int *link;
    struct hub *hub;
    int tag;
    struct strlist env;
    struct probe_client *probe;
    struct worker **endings; /* one for each probe that was stopped */
    size_t ending_count;
    int *calls; /* the numbers of all so far */
    size_t call_count, answered;
    struct probe_reply death; /* the answer to every call once the probe has ended */
};

struct relay *relay_create(const struct task *task, const int *link, struct hub *hub, int tag)
{
    struct relay *relay = must_calloc(1, sizeof(*relay));
    *relay = (struct relay){.task = task, .link = link, .hub = hub, .tag = tag};
    strlist_add_all(&relay->env, &task->request.env);
    if (task_orders_gpus(task))
        env_set(&relay->env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    return relay;
}

struct ending {
    struct probe_client *probe;
    bool gone;
};

static void end_probe(void *data)
{
    struct ending *ending = data;
    ending->gone = probe_client_stop(ending->probe);
}

/* The driver can take many seconds to let a probe go, and heartbeats must go on meanwhile. */
void relay_stop(struct relay *relay)
{
    if (!relay->probe)
        return;
    hub_unwatch(relay->hub, probe_client_fd(relay->probe));
    relay->endings = must_grow(relay->endings, relay->ending_count, sizeof(struct worker *));
    relay->endings[relay->ending_count++] =
        worker_start(end_probe, &(struct ending){.probe = relay->probe}, sizeof(struct ending));
    relay->probe = NULL;
}

static void forget_probe(struct relay *relay)
{
    relay_stop(relay);
    relay->answered = relay->call_count;
    probe_reply_clear(&relay->death);
}

static void start(struct relay *relay)
{
    char *path = process_installed(NULL, "ddp-gpu-probe");
    relay->probe = probe_client_start(&(struct probe_spec){
        .path = path,
        .env = relay->env.items,
        .task_link = *relay->link,
        .portable = *relay->task->request.origin.container,
        .nccl_path = relay->task->request.options.text[OPTION_NCCL],
    });
    hub_watch(relay->hub, probe_client_fd(relay->probe), relay->tag);
    free(path);
}

bool relay_next_answer(struct relay *relay, struct probe_answer *answer)
{
    struct probe_reply reply;
    bool replied = relay->probe && probe_client_receive(relay->probe, &reply);
    if (replied && reply.outcome != PROBE_ANSWERED) {
        relay->death = reply;
        relay_stop(relay);
    }
    if (relay->probe && replied && relay->answered == relay->call_count)
        probe_reply_clear(&reply); /* nobody has asked for it */
    if ((relay->probe && !replied) || relay->answered == relay->call_count)
        return false;
    if (!relay->probe)
        wire_copy(&probe_reply_type, &relay->death, &reply);
    *answer = (struct probe_answer){relay->calls[relay->answered++],
                                    (int)relay->task->request.layout.rank, reply};
    return true;
}

void relay_call(struct relay *relay, int number, const struct probe_order *call)
{
    if (call->restart)
        forget_probe(relay);
    if (!relay->probe && !relay->death.outcome)
        start(relay);
    relay->calls = must_grow(relay->calls, relay->call_count, sizeof(int));
    relay->calls[relay->call_count++] = number;
    if (relay->probe)
        probe_client_send(relay->probe, &call->request);
}

void relay_set_interface(struct relay *relay, const char *interface)
{
    if (!*interface)
        return;
    env_set(&relay->env, "NCCL_SOCKET_IFNAME", interface);
    forget_probe(relay);
}

bool relay_destroy(struct relay *relay, const struct event_loop *loop)
{
    bool gone = true;
    relay_stop(relay);
    for (size_t i = 0; i < relay->ending_count; i++) {
        struct ending ending = {0};
        worker_await(relay->endings[i], HUGE_VAL, loop, &ending); /* it has a deadline */
        gone &= ending.gone;
    }
    free(relay->endings);
    strlist_clear(&relay->env);
    probe_reply_clear(&relay->death);
    free(relay->calls);
    free(relay);
    return gone;
}

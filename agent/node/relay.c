/* relay.c - a member's GPU probe, which the task runs with the program's environment. */
#include "agent/node/relay.h"
#include "agent/task/answer.h"
#include "gpu/client.h"

#include <math.h>
#include <stdlib.h>

struct relay {
    const struct task *task;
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

struct relay *relay_create(const struct task *task, struct hub *hub, int tag)
{
    struct relay *relay = must_calloc(1, sizeof(*relay));
    *relay = (struct relay){.task = task, .hub = hub, .tag = tag};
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
static void stop(struct relay *relay)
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
    stop(relay);
    relay->answered = relay->call_count;
    probe_reply_clear(&relay->death);
}

static void start(struct relay *relay)
{
    char *path = process_installed(NULL, "ddp-gpu-probe");
    relay->probe = probe_client_start(&(struct probe_spec){
        .path = path,
        .env = relay->env.items,
        .delegate = answer_delegate,
        .portable = *relay->task->request.origin.container,
        .nccl_path = relay->task->request.options.text[OPTION_NCCL],
    });
    hub_watch(relay->hub, probe_client_fd(relay->probe), relay->tag);
    free(path);
}

static void answer_oldest_call(struct relay *relay, const struct probe_reply *reply,
                               struct connection *leader)
{
    if (relay->answered == relay->call_count)
        return;
    struct probe_answer answer = {relay->calls[relay->answered++],
                                  (int)relay->task->request.layout.rank, *reply};
    message_send(leader, &(struct message){MESSAGE_PROBE_ANSWER, .probe_answer = answer});
}

void relay_forward_replies(struct relay *relay, struct connection *leader)
{
    struct probe_reply reply;
    while (relay->probe && probe_client_receive(relay->probe, &reply)) {
        if (reply.outcome == PROBE_ANSWERED) {
            answer_oldest_call(relay, &reply, leader);
            probe_reply_clear(&reply);
        } else {
            relay->death = reply;
            stop(relay);
        }
    }
    while (!relay->probe && relay->answered < relay->call_count)
        answer_oldest_call(relay, &relay->death, leader);
}

void relay_call(struct relay *relay, int number, const struct probe_order *call,
                struct connection *leader)
{
    if (call->restart)
        forget_probe(relay);
    if (!relay->probe && !relay->death.outcome)
        start(relay);
    relay->calls = must_grow(relay->calls, relay->call_count, sizeof(int));
    relay->calls[relay->call_count++] = number;
    if (!relay->probe || !probe_client_send(relay->probe, &call->request))
        relay_forward_replies(relay, leader);
}

void relay_set_interface(struct relay *relay, const char *interface)
{
    if (!*interface)
        return;
    env_set(&relay->env, "NCCL_SOCKET_IFNAME", interface);
    forget_probe(relay);
}

bool relay_destroy(struct relay *relay)
{
    bool gone = true;
    stop(relay);
    for (size_t i = 0; i < relay->ending_count; i++) {
        struct ending ending = {0};
        worker_await(relay->endings[i], HUGE_VAL, &answer_loop, &ending); /* it has a deadline */
        gone &= ending.gone;
    }
    free(relay->endings);
    strlist_clear(&relay->env);
    probe_reply_clear(&relay->death);
    free(relay->calls);
    free(relay);
    return gone;
}

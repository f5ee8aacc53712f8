/* member.c - what every task's helper does: check in with the node's leader, relay calls to the
 * task's GPU probe, and turn the plan into the reply. */
#include "agent/node/member.h"
#include "agent/node/relay.h"
#include "agent/task/answer.h"
#include "agent/task/variables.h"
#include "agent/verdict/verdict.h"
#include "common/base/clock.h"
#include "common/base/timing.h"
#include "common/findings/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { TAG_LEADER, TAG_PROBE };

struct member {
    const struct task *task;
    struct hub *hub;
    struct connection *leader;
    struct relay *relay;
    bool planned;
};

struct net_address member_leader_address(const struct task *task)
{
    /* Anyone can list the name, so it must not give away that of a node which is still to come. */
    char purpose[32], name[64];
    snprintf(purpose, sizeof(purpose), "leader %ld", task->request.layout.node);
    snprintf(name, sizeof(name), "spank-ddp/node/%016" PRIx64, key_number(&task->key, purpose));
    return net_abstract(name);
}

static void apply_plan(struct member *member, const struct plan *plan)
{
    struct strlist set = {0}, unset = {0};
    const struct binding *binding = &plan->binding;
    variables_decide(member->task, plan, &set, &unset);
    for (size_t i = 0; i < unset.count; i++)
        answer("unset %s", unset.items[i]);
    for (size_t i = 0; i < set.count; i++)
        answer("set %s", set.items[i]);
    if (plan->groups & VARS_BOUND) {
        if (*binding->cpus)
            answer("cpus %s", binding->cpus);
        if (binding->numa_node >= 0)
            answer("memory %d", binding->numa_node);
    }
    answer("planned");
    member->planned = true;
    relay_set_interface(member->relay, plan->nccl_interface);
    strlist_clear(&set);
    strlist_clear(&unset);
}

static int alone(struct member *member, enum finding_id id, const char *what, int delay_ms)
{
    const struct task *task = member->task;
    const struct request *request = &task->request;
    static struct verdict verdict;
    finding_blame(findings_raise(&verdict.report.findings, id, "rank %ld on %s %s",
                                 task->local_ranks[0], request->layout.node_name, what),
                  request->layout.node_name);
    int turn = verdict_turn(request->layout.local_id);
    if (request->layout.node_count > 1)
        turn += 1 + verdict_turn(request->layout.node);
    return verdict_alone(task, &verdict, SECONDS(delay_ms), turn);
}

static bool find_leader(struct member *member)
{
    const struct task *task = member->task;
    struct net_address address = member_leader_address(task);
    struct notice notice = notice_start();
    double deadline = task->started + task->timeouts.arrival;
    bool spokesman = task->request.layout.node_count == 1 && task->request.layout.local_id == 1;
    hub_dial(member->hub, &address, TAG_LEADER);
    while (clock_awake() < deadline) {
        struct hub_event event = hub_next(member->hub, deadline);
        answer_beat();
        if (event.kind == HUB_OPENED) {
            member->leader = event.connection;
            return true;
        }
        if (event.kind == HUB_LOST) {
            double pause = (clock_awake() - task->started) / 8 + 0.002;
            clock_sleep(pause < 0.25 ? pause : 0.25);
            hub_dial(member->hub, &address, TAG_LEADER);
        }
        int waited = spokesman ? notice_due(&notice) : 0;
        if (waited)
            print_line("waiting for rank 0 on %s to arrive (%d s so far)",
                       task->request.layout.node_name, waited);
    }
    return false;
}

static void say_hello(struct member *member)
{
    const struct task *task = member->task;
    const char *gpus = task_env(task, "CUDA_VISIBLE_DEVICES");
    struct member_hello hello = {(int)task->request.layout.local_id, task->request.grant.cpus, gpus,
                                 (int)task->request.layout.pid};
    message_send(member->leader, &(struct message){MESSAGE_MEMBER_HELLO, .member_hello = hello});
}

/* Returns the exit status once there is one, or else -1. */
static int obey(struct member *member, const struct message *message)
{
    const struct probe_orders *orders = &message->probe_orders;
    if (message->kind == MESSAGE_PROBE_ORDERS && orders->count == 1)
        relay_call(member->relay, orders->number, orders->calls, member->leader);
    else if (message->kind == MESSAGE_PLAN && !member->planned)
        apply_plan(member, &message->plan);
    else if (message->kind == MESSAGE_JOINED)
        answer("joined");
    else if (message->kind == MESSAGE_FAILING)
        answer("failing");
    return message->kind == MESSAGE_FINAL ? message->final.status : -1;
}

static int serve(struct member *member)
{
    int status = -1;
    while (status < 0) {
        struct hub_event event = hub_next(member->hub, clock_awake() + 1);
        answer_beat();
        if (event.kind == HUB_READABLE) {
            relay_forward_replies(member->relay, member->leader);
        } else if (event.kind == HUB_LOST) {
            member->leader = NULL;
            status = alone(member, FINDING_LOST_TASK, LOST_HELPER, MEMBER_AFTER_LOST_LEADER_MS);
        } else if (event.kind == HUB_MESSAGE) {
            struct message message = message_decode(event.message);
            status = obey(member, &message);
            message_clear(&message);
        }
    }
    return status;
}

int member_run(const struct task *task)
{
    struct member member = {.task = task};
    member.hub = hub_create(&task->key, task->timeouts.silence, 0);
    member.relay = relay_create(task, member.hub, TAG_PROBE);

    int status;
    if (find_leader(&member)) {
        say_hello(&member);
        status = serve(&member);
    } else {
        char what[64];
        snprintf(what, sizeof(what), "did not arrive within %.0f s", task->timeouts.arrival);
        status = alone(&member, FINDING_MISSING_TASK, what, MEMBER_AFTER_GIVING_UP_MS);
    }
    if (status != 0) {
        answer("failing");
    } else if (!member.planned) {
        struct plan plan = variables_guess_plan(task, NULL);
        apply_plan(&member, &plan);
        wire_clear(&plan_type, &plan);
    }
    connection_close(member.leader);
    if (!relay_destroy(member.relay))
        print_line("warning: the GPU probe of rank %ld on %s is stuck in the kernel",
                   task->request.layout.rank, task->request.layout.node_name);
    hub_destroy(member.hub);
    return status;
}

/* member.c - what every task's helper does: check in with the node's leader, relay calls to the
 * task's GPU probe, and turn the plan into the reply. */
#include "preflight/member/member.h"
#include "common/affinity.h"
#include "common/clock.h"
#include "preflight/task/answer.h"
#include "net/hub.h"
#include "preflight/task/messages.h"
#include "findings/print.h"
#include "preflight/member/relay.h"
#include "preflight/task/variables.h"
#include "preflight/verdict/verdict.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Long enough for rank 0 to report the loss and end the step. */
#define LOST_LEADER_GRACE 2.5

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
    snprintf(purpose, sizeof(purpose), "leader %ld", task->request.node);
    snprintf(name, sizeof(name), "spank-ddp/node/%016" PRIx64, key_number(&task->key, purpose));
    return net_abstract(name);
}

static void apply_plan(struct member *member, const json_t *plan)
{
    struct strlist set = {0}, unset = {0};
    const json_t *binding = json_object_get(plan, "binding");
    variables_decide(member->task, plan, &set, &unset);
    for (size_t i = 0; i < unset.count; i++)
        answer("unset %s", unset.items[i]);
    for (size_t i = 0; i < set.count; i++)
        answer("set %s", set.items[i]);
    if (json_int(plan, "groups", 0) & VARS_RANKS) {
        if (*json_text(binding, "cpus"))
            answer("cpus %s", json_text(binding, "cpus"));
        if (json_int(binding, "numa_node", -1) >= 0)
            answer("memory %d", json_int(binding, "numa_node", -1));
    }
    answer("planned");
    member->planned = true;
    relay_set_interface(member->relay, json_text(plan, "nccl_interface"));
    strlist_clear(&set);
    strlist_clear(&unset);
}

static int alone(struct member *member, const char *kind, const char *what, double grace)
{
    const struct task *task = member->task;
    const struct request *request = &task->request;
    struct verdict verdict = {0};
    finding_blame(findings_add(&verdict.findings, SEVERITY_FAULT, kind, "rank %ld on %s %s",
                               task->local_ranks[0], request->node_name, what),
                  request->node_name);
    int turn = verdict_turn(request->local_id);
    if (request->node_count > 1)
        turn += 1 + verdict_turn(request->node);
    int status = verdict_alone(task, &verdict, grace, turn);
    verdict_clear(&verdict);
    return status;
}

static bool find_leader(struct member *member)
{
    const struct task *task = member->task;
    struct net_address address = member_leader_address(task);
    struct notice notice = notice_start();
    double deadline = task->started + task->timeouts.arrival;
    bool spokesman = task->request.node_count == 1 && task->request.local_id == 1;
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
            print_line("waiting for rank 0 on %s to arrive (%d s so far)", task->request.node_name,
                       waited);
    }
    return false;
}

static void say_hello(struct member *member)
{
    const struct task *task = member->task;
    const char *gpus = task_env(task, "CUDA_VISIBLE_DEVICES");
    char *cpus = affinity_get_cpus();
    connection_give(member->leader, json_pack("{ss si ss so}", "op", "hello", "local_id",
                                              (int)task->request.local_id, "cpus", cpus, "gpus",
                                              json_of_text(gpus ? gpus : "")));
    free(cpus);
}

static int serve(struct member *member)
{
    for (;;) {
        struct hub_event event = hub_next(member->hub, clock_awake() + 1);
        const json_t *message = event.message;
        answer_beat();
        if (event.kind == HUB_READABLE) {
            relay_forward_replies(member->relay, member->leader);
        } else if (event.kind == HUB_LOST) {
            member->leader = NULL;
            return alone(member, "lost_task", LOST_HELPER, LOST_LEADER_GRACE);
        } else if (event.kind != HUB_MESSAGE) {
            continue;
        } else if (message_is(message, "probe")) {
            relay_call(member->relay, message, member->leader);
        } else if (message_is(message, "plan") && !member->planned) {
            apply_plan(member, message);
        } else if (message_is(message, "joined") || message_is(message, "doomed")) {
            answer("%s", json_text(message, "op"));
        } else if (message_is(message, "final")) {
            return json_int(message, "status", 0);
        }
    }
}

int member_run(const struct task *task, rlim_t open_files)
{
    struct member member = {.task = task};
    member.hub = hub_create(&task->key, task->timeouts.silence, 0);
    member.relay = relay_create(task, open_files, member.hub, TAG_PROBE);

    int status;
    if (find_leader(&member)) {
        say_hello(&member);
        status = serve(&member);
    } else {
        char what[64];
        snprintf(what, sizeof(what), "did not arrive within %.0f s", task->timeouts.arrival);
        status = alone(&member, "missing_task", what, 1);
    }
    if (status != 0) {
        answer("doomed");
    } else if (!member.planned) {
        json_t *plan = variables_guess_plan(task, NULL);
        apply_plan(&member, plan);
        json_decref(plan);
    }
    connection_close(member.leader);
    if (!relay_destroy(member.relay))
        print_line("warning: the GPU probe of rank %ld on %s is stuck in the kernel",
                   task->request.rank, task->request.node_name);
    hub_destroy(member.hub);
    return status;
}

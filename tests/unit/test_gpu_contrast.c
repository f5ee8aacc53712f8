/* test_gpu_contrast.c - who is excluded, and how soon, against a model of probes and of NCCL.
 *
 * The model keeps its own clock. A communicator waits for all its members, so one that fails leaves
 * the others stuck, and any probe may be too late for the grace after another's failure. */
#include "checks/driver.h"
#include "checks/gpu/levels.h"
#include "common/findings/exclusion.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MOST_SLOTS = 24, CASES = 3000, EVERY = -1, TIMEOUT = 180 };

enum effect { FAILS, HANGS, CRASHES, FREEZES };

struct fault {
    const char *title;
    enum probe_op op;
    enum effect effect;
    enum probe_cause cause;
    unsigned least_gpus; /* a smaller communicator does not meet it */
    bool between_nodes;
};

static const struct fault faults[] = {
    {"no driver library", OP_OPEN, FAILS, .cause = CAUSE_NO_LIBRARY},
    {"a limit that stops the driver", OP_OPEN, FAILS, .cause = CAUSE_NO_DRIVER},
    {"a limit that stops a context", OP_OPEN, .effect = FAILS},
    {"a preload that hangs", OP_OPEN, .effect = HANGS},
    {"a preload that crashes", OP_OPEN, .effect = CRASHES},
    {"a preload that freezes the probe", OP_OPEN, .effect = FREEZES},
    {"an error among peers", OP_PEER_REDUCE, .effect = FAILS},
    {"a crash among peers", OP_PEER_MAP, .effect = CRASHES},
    {"an NCCL that refuses", OP_NCCL_INIT, .effect = FAILS},
    {"an NCCL that hangs", OP_NCCL_INIT, .effect = HANGS},
    {"an NCCL that crashes", OP_NCCL_INIT, .effect = CRASHES},
    {"a collective that fails", OP_NCCL_ALLREDUCE, .effect = FAILS},
    {"a collective that hangs", OP_NCCL_ALLREDUCE, .effect = HANGS},
    {"a collective that crashes", OP_NCCL_ALLREDUCE, .effect = CRASHES},
#define FAULTS_OF_ANY_NODE 14
    {"no ID", OP_ID, .effect = FAILS},
    {"a crash for an ID", OP_ID, .effect = CRASHES},
    {"a small /dev/shm", OP_NCCL_ALLREDUCE, FAILS, CAUSE_NO_SHM, .least_gpus = 2},
    {"a transport that fails", OP_NCCL_ALLREDUCE, FAILS, .least_gpus = 2},
    {"a transport that hangs", OP_NCCL_INIT, HANGS, .least_gpus = 2},
    {"a network that fails", OP_NCCL_INIT, FAILS, .between_nodes = true},
    {"a network that hangs", OP_NCCL_INIT, HANGS, .between_nodes = true},
    {"a network plugin that crashes", OP_NCCL_INIT, CRASHES, .between_nodes = true},
};

enum loss { LOSE_NOTHING, LOSE_HELPER, KILL_PROBE, STOP_PROBE, LOSS_COUNT };

struct world {
    int nodes, gpus; /* with a task for each GPU */
    struct fault fault;
    int bad_node, bad_gpu; /* or EVERY */
    enum loss loss;
    int loss_round, lost_slot;
    double start_seconds; /* of a healthy communicator of several GPUs */
    unsigned short random[3];

    int round;
    double clock;
    bool lost;
    struct findings findings;
    struct check_result results[LEVEL_COUNT];
};

static const char *const names[] = {"n1", "n2", "n3", "n4", "n5", "n6"};
static const char *const addresses[] = {"g0", "g1", "g2", "g3"};

static int draw(struct world *world, int count)
{
    return (int)(nrand48(world->random) % count);
}

static bool is_nccl(const struct probe_request *request)
{
    return request->op >= OP_NCCL_INIT;
}

static bool work_together(const struct probe_call *a, const struct probe_call *b)
{
    if (a == b || !is_nccl(a->request))
        return a == b;
    if (a->request->in_parts)
        return strcmp(a->request->parts->id.hex, b->request->parts->id.hex) == 0;
    return a->request->op != OP_NCCL_EXCHANGE || a->request->partners[0] == b->rank;
}

static bool meets_fault(const struct world *world, const struct probe_call *call, size_t size,
                        bool spans)
{
    const struct fault *fault = &world->fault;
    enum probe_op op = call->request->op;
    bool trial = is_nccl(call->request) && call->request->in_parts;
    return (op == fault->op || (trial && (fault->op >= OP_NCCL_INIT || fault->op == OP_ID))) &&
           size >= fault->least_gpus && (spans || !fault->between_nodes) &&
           (world->bad_node == EVERY || call->rank / world->gpus == world->bad_node) &&
           (world->bad_gpu == EVERY || call->rank % world->gpus == world->bad_gpu);
}

struct fate {
    enum probe_outcome outcome;
    struct gpu_result result;
};

/* What would become of a call if it waited for no other. */
static struct fate own_fate(struct world *world, const struct probe_call *call,
                            const struct probe_call *calls, size_t count)
{
    const struct probe_request *request = call->request;
    size_t size = 0;
    bool spans = false;
    for (const struct probe_call *other = calls; other < calls + count; other++) {
        size += work_together(call, other);
        spans |=
            work_together(call, other) && other->rank / world->gpus != call->rank / world->gpus;
    }
    bool starts = request->op == OP_NCCL_INIT || (is_nccl(request) && request->in_parts);
    struct fate fate = {PROBE_ANSWERED,
                        {GPU_DONE, .capacity = PROBE_LEAST_BYTES, .facts.nvlinks = 18,
                         .seconds = 0.1, .took = starts && size > 1 ? world->start_seconds : 0.2}};
    bool hit = meets_fault(world, call, size, spans);
    enum effect effect = world->fault.effect;
    if (world->round == world->loss_round && call->rank == world->lost_slot &&
        world->loss >= KILL_PROBE) {
        hit = world->lost = true;
        effect = world->loss == KILL_PROBE ? CRASHES : FREEZES;
    }
    if (hit && effect == FAILS)
        fate.result = (struct gpu_result){GPU_FAILED, STAGE_NCCL_INIT, world->fault.cause,
                                          .text = "it fails"};
    else if (hit && effect != HANGS)
        fate.outcome = effect == CRASHES ? PROBE_CRASHED : PROBE_TIMED_OUT;
    else if (hit || fate.result.took > request->seconds)
        fate.result = (struct gpu_result){.status = GPU_STUCK};
    return fate;
}

static bool is_well(const struct fate *fate)
{
    return fate->outcome == PROBE_ANSWERED && fate->result.status == GPU_DONE;
}

static bool raises_alarm(const struct probe_call *call, const struct fate *fate)
{
    return fate->outcome == PROBE_CRASHED ||
           (fate->result.status == GPU_FAILED &&
            (call->request->together || call->request->op == OP_ID));
}

static void answer(const struct world *world, struct probe_call *call, struct fate *fate)
{
    char hex[] = {(char)('A' + call->rank), '\0'};
    struct nccl_id id = {.hex = hex};
    struct probe_reply reply = call->reply;
    reply.outcome = fate->outcome;
    reply.error = raises_alarm(call, fate) ? "it fails" : "";
    if (fate->outcome == PROBE_ANSWERED) {
        reply.gpus = &fate->result;
        reply.gpu_count = call->request->op >= OP_OPEN;
        reply.ids = &id;
        reply.id_count = 1;
        reply.nccl.version = "2.28.9";
        reply.host.shm_mib = world->fault.cause == CAUSE_NO_SHM ? 8 : -1;
    }
    wire_copy(&probe_reply_type, &reply, &call->reply);
}

static bool ask(void *context, struct probe_call *calls, size_t count, double seconds, double grace,
                const char *what)
{
    (void)what;
    struct world *world = context;
    if (++world->round == world->loss_round && world->loss == LOSE_HELPER) {
        const char *name = names[world->lost_slot / world->gpus];
        finding_blame(findings_raise(&world->findings, FINDING_LOST_TASK, "%s is lost", name),
                      name);
        world->lost = true;
        return false;
    }
    struct fate own[MOST_SLOTS];
    size_t first_alarm = count;
    for (size_t i = 0, alarms = 0; i < count; i++) {
        own[i] = own_fate(world, &calls[i], calls, count);
        if (raises_alarm(&calls[i], &own[i]) && draw(world, (int)++alarms) == 0)
            first_alarm = i;
    }
    double longest = 0;
    for (size_t i = 0; i < count; i++) {
        struct fate fate = own[i];
        for (size_t other = 0; other < count && is_well(&fate); other++)
            if (work_together(&calls[i], &calls[other]) && !is_well(&own[other]))
                fate.result = (struct gpu_result){.status = GPU_STUCK};
        double took = fate.outcome == PROBE_TIMED_OUT   ? seconds
                      : fate.result.status == GPU_STUCK ? calls[i].request->seconds
                                                        : fate.result.took;
        if (first_alarm < count && i != first_alarm && (took > grace || draw(world, 3) == 0)) {
            fate = (struct fate){.outcome = PROBE_ABANDONED};
            took = grace;
        }
        longest = fmax(longest, took);
        answer(world, &calls[i], &fate);
    }
    world->clock += longest;
    return true;
}

/* Returns a bit for each node that is excluded. */
static unsigned run(struct world *world)
{
    struct gpu_slot slots[MOST_SLOTS];
    for (int i = 0; i < world->nodes * world->gpus; i++)
        slots[i] = (struct gpu_slot){i / world->gpus, i, 0, addresses[i % world->gpus]};
    struct gpu_levels levels = {slots,
                                (size_t)world->nodes * (size_t)world->gpus,
                                names,
                                (size_t)world->nodes,
                                .timeout = TIMEOUT,
                                .ask = ask,
                                .context = world};
    struct report_software software = {0};
    struct check check = {.lacking[NEEDS_NETWORK] = "none",
                          .gpus = &levels,
                          .head = names[0],
                          .findings = &world->findings,
                          .software = &software};
    checks_run(&check, world->results);
    exclusions_decide(&world->findings,
                      (struct exclusion_step){.node_count = (size_t)world->nodes});

    unsigned excluded = 0;
    for (size_t i = 0; i < world->findings.count; i++)
        for (int n = 0; n < world->nodes; n++)
            excluded |= (unsigned)strlist_has(&world->findings.items[i]->exclude, names[n]) << n;
    coverage_clear(&check.coverage);
    wire_clear(&report_software_type, &software);
    return excluded;
}

static void conclude(struct world *world, bool right, int seed)
{
    for (size_t i = 0; !right && i < world->findings.count; i++)
        print_message("%s (excludes %zu)\n", world->findings.items[i]->message,
                      world->findings.items[i]->exclude.count);
    findings_clear(&world->findings);
    if (!right)
        fail_msg("seed %d: %s, on %d x %d, after %.0f s", seed, world->fault.title, world->nodes,
                 world->gpus, world->clock);
}

static void a_cause_that_all_share_excludes_at_most_a_node_that_was_lost(void **state)
{
    (void)state;
    int losses = 0;
    for (int seed = 0; seed < CASES; seed++) {
        struct world world = {
            .bad_node = EVERY, .start_seconds = 1, .random = {7, 7, (unsigned short)seed}};
        world.fault = faults[seed % COUNT_OF(faults)];
        world.nodes = 1 + draw(&world, COUNT_OF(names));
        world.gpus = 1 + draw(&world, COUNT_OF(addresses));
        /* As when a limit lets a node open all its GPUs but the last. */
        world.bad_gpu = world.fault.op != OP_ID && draw(&world, 4) == 0 ? world.gpus - 1 : EVERY;
        world.loss = (enum loss)draw(&world, LOSS_COUNT);
        world.loss_round = 1 + draw(&world, 1 + draw(&world, 24));
        world.lost_slot = draw(&world, world.nodes * world.gpus);
        unsigned excluded = run(&world);
        unsigned lost = world.lost && world.nodes > 1 ? 1U << world.lost_slot / world.gpus : 0;
        losses += world.lost;
        conclude(&world, !(excluded & ~lost), seed);
    }
    assert_true(losses > CASES / 4);
}

static void a_fault_of_one_node_excludes_it_and_only_a_hang_takes_the_timeout(void **state)
{
    (void)state;
    for (int seed = 0; seed < CASES / 4; seed++) {
        struct world world = {.start_seconds = 1, .random = {9, 9, (unsigned short)seed}};
        world.fault = faults[seed % FAULTS_OF_ANY_NODE];
        world.nodes = 3 + draw(&world, 3);
        world.gpus = 2 + draw(&world, 3);
        world.bad_node = draw(&world, world.nodes);
        world.bad_gpu = draw(&world, world.gpus + 1) - 1;
        bool alone = run(&world) == 1U << world.bad_node;
        double most = world.fault.effect == HANGS ? TIMEOUT + 45 : 45;
        conclude(&world, alone && (world.fault.op < OP_NCCL_INIT || world.clock < most), seed);
    }
}

static void an_nccl_that_is_merely_slow_passes(void **state)
{
    (void)state;
    for (int seed = 0; seed < 9 * 25; seed++) {
        int launch_mode = seed % 9, step = seed / 9;
        struct world world = {1 + launch_mode / 3,
                              1 + launch_mode % 3,
                              {.title = "a slow start"},
                              .start_seconds = 1 + 7 * step};
        run(&world);
        conclude(&world, !world.findings.count && world.results[LEVEL_NCCL].status == CHECK_PASS,
                 seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cause_that_all_share_excludes_at_most_a_node_that_was_lost),
        cmocka_unit_test(a_fault_of_one_node_excludes_it_and_only_a_hang_takes_the_timeout),
        cmocka_unit_test(an_nccl_that_is_merely_slow_passes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

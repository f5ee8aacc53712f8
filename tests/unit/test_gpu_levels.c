/* test_gpu_levels.c - rank 0's reasoning, against scripted probes: large steps, and faults that the
 * stand-in libraries do not have. tests/gpu/ runs the real probe. */
#include "checks/gpu/levels.h"
#include "gpu/protocol.h"
#include "tests/unit/run_check.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { CAPACITY = 256 << 20 };

/* A step with a task per GPU, so that a rank is a slot. */
struct world {
    int nodes, gpus;
    double gbps;
    double floor_gbps;
    int rank_with_old_nccl; /* if not 0 */
    int installed_gpus;
    bool mig; /* the driver shows only a node's first GPU */
    enum probe_op lose_helper_at;
    /* May change one GPU's result, which starts out healthy. */
    void (*fault)(int slot, const struct probe_request *request, struct gpu_result *result);

    size_t ids_used, init_requests, restarts;
    size_t largest_allreduce;
    struct check_result results[LEVEL_COUNT];
    struct findings findings;
};

static void answer(struct world *world, struct probe_call *call)
{
    const struct probe_request *request = call->request;
    struct gpu_result result = {GPU_DONE, .capacity = CAPACITY, .facts.nvlinks = 18,
                                .seconds = (double)request->bytes / world->gbps / 1e9};
    if (world->fault)
        world->fault(call->rank, request, &result);
    struct probe_reply reply = call->reply;
    reply.outcome = PROBE_ANSWERED;
    reply.gpus = &result;
    reply.gpu_count = request->op >= OP_OPEN;
    reply.ids = &(struct nccl_id){.hex = "00"};
    reply.id_count = request->op == OP_ID || request->id_count;
    if (request->op == OP_OPEN) {
        reply.nccl.version = "2.28.9";
        reply.nccl.scalable = call->rank == 0 || call->rank != world->rank_with_old_nccl;
        reply.host.installed_gpus = world->installed_gpus;
    }
    if (request->op == OP_NCCL_ALLREDUCE && request->bytes > world->largest_allreduce)
        world->largest_allreduce = request->bytes;
    wire_copy(&probe_reply_type, &reply, &call->reply);
}

static bool ask(void *context, struct probe_call *calls, size_t count, double seconds, double grace,
                const char *what)
{
    (void)grace, (void)what;
    struct world *world = context;
    if (calls[0].request->op == world->lose_helper_at)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct probe_request *request = calls[i].request;
        assert_true(request->seconds < seconds);
        if (request->op == OP_NCCL_INIT) {
            world->ids_used = request->ids.count;
            world->init_requests += i == 0 || request->ids.items != calls[i - 1].request->ids.items;
        }
        world->restarts += calls[i].restart;
        answer(world, &calls[i]);
    }
    return true;
}

static void run(struct world *world)
{
    int count = world->nodes * world->gpus;
    struct gpu_slot *slots = must_calloc(count, sizeof(*slots));
    struct strlist names = {0}, addresses = {0};
    for (int node = 0; node < world->nodes; node++)
        strlist_addf(&names, "n%d", node + 1);
    for (int gpu = 0; gpu < world->gpus; gpu++)
        if (world->mig && gpu > 0)
            strlist_add(&addresses, "");
        else
            strlist_addf(&addresses, "g%d", gpu);
    for (int i = 0; i < count; i++)
        slots[i] = (struct gpu_slot){i / world->gpus, i, 0, addresses.items[i % world->gpus]};
    struct gpu_levels levels = {
        slots,
        count,
        (const char *const *)names.items,
        world->nodes,
        .timeout = 180,
        .floor_gbps = world->floor_gbps,
        .ask = ask,
        .context = world,
    };
    struct report_software software = run_gpu_levels(&levels, world->results, &world->findings);
    wire_clear(&report_software_type, &software);
    strlist_clear(&names);
    strlist_clear(&addresses);
    free(slots);
}

/* Expects exactly one finding, and clears it. */
static void expect(struct world *world, const char *kind, const char *gpus, const char *exclude)
{
    assert_int_equal(world->findings.count, 1);
    const struct finding *finding = world->findings.items[0];
    char *named = strlist_join(&finding->gpus, ","),
         *left_out = strlist_join(&finding->exclude, ",");
    assert_string_equal(finding->kind, kind);
    if (gpus)
        assert_string_equal(named, gpus);
    if (exclude)
        assert_string_equal(left_out, exclude);
    free(named);
    free(left_out);
    findings_clear(&world->findings);
}

static void break_down(struct gpu_result *result, const char *error)
{
    result->status = GPU_FAILED;
    result->text = error;
}

static void a_huge_step_shares_one_request_with_many_ids(void **state)
{
    (void)state;
    struct world world = {.nodes = 2048, .gpus = 8, .gbps = 100};
    run(&world);
    assert_int_equal(world.findings.count, 0);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_PASS);
    assert_int_equal(world.ids_used, PROBE_MAX_IDS);
    assert_int_equal(world.init_requests, 1);
}

static void one_old_nccl_means_one_id(void **state)
{
    (void)state;
    struct world world = {.nodes = 128, .gpus = 8, .gbps = 100, .rank_with_old_nccl = 1000};
    run(&world);
    assert_int_equal(world.ids_used, 1);
}

static void bus_bandwidth_follows_nccl_tests(void **state)
{
    (void)state;
    struct world world = {.nodes = 2, .gpus = 4, .gbps = 100};
    run(&world);
    assert_int_equal(world.largest_allreduce, CAPACITY);
    assert_float_equal(world.results[LEVEL_NCCL].busbw_gbps, 100.0 * 2 * 7 / 8, 0.01);
    assert_float_equal(world.results[LEVEL_PEER].busbw_gbps, 100.0 * 2 * 3 / 4, 0.01);
}

static void slow_links_get_small_buffers(void **state)
{
    (void)state;
    struct world world = {.nodes = 2, .gpus = 1, .gbps = 0.025};
    run(&world);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_PASS);
    assert_int_equal(world.largest_allreduce, 2 << 20);
}

static void the_floor_is_for_all_the_gpus_of_two_nodes(void **state)
{
    (void)state;
    struct world world = {.nodes = 3, .gpus = 8, .gbps = 45, .floor_gbps = 300};
    run(&world);
    assert_int_equal(world.findings.count, 0);
    world.gbps = 20;
    run(&world);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_FAIL);
    assert_non_null(strstr(world.findings.items[0]->message, "1/8 of min_busbw"));
    findings_clear(&world.findings);
}

static void a_part_of_a_node_need_reach_only_its_part_of_the_floor(void **state)
{
    (void)state;
    struct world world = {
        .nodes = 3, .gpus = 1, .gbps = 45, .floor_gbps = 300, .installed_gpus = 8};
    run(&world);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_PASS);
}

static void only_the_first_mig_instance_shows(int slot, const struct probe_request *request,
                                              struct gpu_result *result)
{
    (void)request;
    *result = slot ? (struct gpu_result){GPU_FAILED, .text = "the driver does not show it"}
                   : (struct gpu_result){GPU_SKIPPED, .text = "MIG", .facts.mig = true};
}

static void mig_instances_that_cuda_hides_are_no_fault(void **state)
{
    (void)state;
    struct world world = {.nodes = 1,
                          .gpus = 2,
                          .gbps = 100,
                          .mig = true,
                          .fault = only_the_first_mig_instance_shows};
    run(&world);
    assert_int_equal(world.findings.count, 0);
    assert_int_equal(world.results[LEVEL_GPU].status, CHECK_SKIPPED);
}

static void peers_run_out(int slot, const struct probe_request *request, struct gpu_result *result)
{
    (void)slot;
    if (request->op == OP_PEER_MAP) {
        result->status = GPU_SKIPPED;
        result->text = "too many peers";
        result->cause = CAUSE_PEER_UNMAPPED;
    }
}

static void peer_mappings_that_ran_out_are_given_back_to_nccl(void **state)
{
    (void)state;
    struct world world = {.nodes = 1, .gpus = 10, .gbps = 100, .fault = peers_run_out};
    run(&world);
    assert_int_equal(world.restarts, 10);
    assert_int_equal(world.results[LEVEL_PEER].status, CHECK_SKIPPED);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_PASS);
}

static void no_gpu_opens(int slot, const struct probe_request *request, struct gpu_result *result)
{
    (void)slot, (void)request;
    break_down(result, "CUDA_ERROR_UNKNOWN");
}

static void each_gpu_has_its_own_story(int slot, const struct probe_request *request,
                                       struct gpu_result *result)
{
    (void)request;
    result->facts.ecc_errors = slot + 1;
}

static void thousands_of_troubles_make_few_findings(void **state)
{
    (void)state;
    struct world world = {.nodes = 512, .gpus = 8, .gbps = 100, .fault = no_gpu_opens};
    run(&world);
    assert_string_equal(world.findings.items[0]->message,
                        "4096 GPUs on n[1-512]: CUDA_ERROR_UNKNOWN");
    expect(&world, "gpu_failed", NULL, NULL);

    world.fault = each_gpu_has_its_own_story;
    run(&world);
    size_t gpus = 0;
    for (size_t i = 0; i < world.findings.count; i++)
        gpus += world.findings.items[i]->gpus.count;
    assert_in_range(world.findings.count, 1, 16);
    assert_int_equal(gpus, 4096);
    findings_clear(&world.findings);
}

/* Between GPUs 1 and 3 of the second node, of four GPUs each. */
static void one_peer_link_corrupts(int slot, const struct probe_request *request,
                                   struct gpu_result *result)
{
    unsigned ends = 1U << 1 | 1U << 3;
    if (request->op == OP_PEER_VERIFY && slot / 4 == 1 && request->parts &&
        (request->parts->members & ends) == ends)
        result->wrong = 1;
}

static void a_bad_peer_link_is_named_as_a_pair(void **state)
{
    (void)state;
    struct world world = {.nodes = 3, .gpus = 4, .gbps = 100, .fault = one_peer_link_corrupts};
    run(&world);
    expect(&world, "peer_pair_failed", "n2:g1,n2:g3", "n2");
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_SKIPPED);
}

static void only_the_whole_step_fails(int slot, const struct probe_request *request,
                                      struct gpu_result *result)
{
    if (request->op == OP_NCCL_ALLREDUCE && !request->in_parts && slot == 5)
        break_down(result, "Got completion with error 12");
}

static void nccl_fails_everywhere(int slot, const struct probe_request *request,
                                  struct gpu_result *result)
{
    (void)slot;
    if (request->op == OP_NCCL_INIT || request->op == OP_NCCL_ALLREDUCE)
        break_down(result, "invalid usage");
}

static void without_a_culprit_no_node_is_excluded(void **state)
{
    (void)state;
    struct world world = {.nodes = 4, .gpus = 2, .gbps = 100, .fault = only_the_whole_step_fails};
    run(&world);
    assert_string_equal(world.findings.items[0]->nodes.items[0], "n3");
    assert_non_null(strstr(world.findings.items[0]->message, "Got completion with error 12"));
    expect(&world, "nccl_failed", "", "");

    world.fault = nccl_fails_everywhere;
    run(&world);
    expect(&world, "nccl_failed", "", "");
}

static void stall(struct gpu_result *result, enum probe_stage stage)
{
    result->status = GPU_STUCK;
    result->stage = stage;
}

/* The second GPU of the third node, of two GPUs each. */
static void one_rail_is_cut(int slot, const struct probe_request *request,
                            struct gpu_result *result)
{
    if (request->op == OP_NCCL_EXCHANGE && slot == 5)
        stall(result, STAGE_SMALL_MESSAGE);
}

static void one_node_is_cut_off(int slot, const struct probe_request *request,
                                struct gpu_result *result)
{
    if ((request->op == OP_NCCL_ALLREDUCE && !request->in_parts) ||
        (request->op == OP_NCCL_EXCHANGE && slot / 2 == 2))
        stall(result, STAGE_SMALL_MESSAGE);
}

static void a_cut_between_nodes_is_traced_to_its_end(void **state)
{
    (void)state;
    struct world world = {.nodes = 5, .gpus = 2, .gbps = 100, .fault = one_node_is_cut_off};
    run(&world);
    expect(&world, "node_unreachable", NULL, "n3");

    world.fault = one_rail_is_cut;
    run(&world);
    expect(&world, "gpu_link_unreachable", "n3:g1", "n3");
}

static void nccl_is_too_new(int slot, const struct probe_request *request,
                            struct gpu_result *result)
{
    if (request->op == OP_NCCL_INIT) { /* Which call tells a GPU so is a matter of timing. */
        break_down(result, slot % 2 ? "ncclCommInitRank: the driver is too old"
                                    : "ncclCommGetAsyncError: the driver is too old");
        result->cause = CAUSE_NCCL_UNFIT;
    }
}

static void an_nccl_that_does_not_suit_the_driver_fails_no_job(void **state)
{
    (void)state;
    struct world world = {.nodes = 2, .gpus = 2, .gbps = 100, .fault = nccl_is_too_new};
    run(&world);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_SKIPPED);
    assert_int_equal(findings_errors(&world.findings, 0), 0);
    expect(&world, "nccl_unusable", "", "");
}

static void no_node_has_nvls_slots(int slot, const struct probe_request *request,
                                   struct gpu_result *result)
{
    if (request->op == OP_NCCL_INIT && slot % 2 == 0) {
        break_down(result, "no slot");
        result->cause = CAUSE_NVLS_SLOTS;
    }
}

static void nvls_slots_that_all_nodes_lack_exclude_none(void **state)
{
    (void)state;
    struct world world = {.nodes = 3, .gpus = 2, .gbps = 100, .fault = no_node_has_nvls_slots};
    run(&world);
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_FAIL);
    expect(&world, "nvls_slots_used_up", "", "");
}

static void a_lost_helper_fails_the_level_and_blames_no_gpu(void **state)
{
    (void)state;
    static const struct {
        enum probe_op op;
        enum check_level level;
    } cases[] = {{OP_OPEN, LEVEL_GPU},
                 {OP_PEER_MAP, LEVEL_PEER},
                 {OP_PEER_REDUCE, LEVEL_PEER},
                 {OP_NCCL_INIT, LEVEL_NCCL},
                 {OP_NCCL_EXCHANGE, LEVEL_NCCL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct world world = {.nodes = 2, .gpus = 2, .gbps = 100, .lose_helper_at = cases[i].op};
        run(&world);
        assert_int_equal(world.results[cases[i].level].status, CHECK_FAIL);
        assert_int_equal(world.findings.count, 0);
    }
}

static void shared_gpus_are_left_alone(void **state)
{
    (void)state;
    struct check_result results[LEVEL_COUNT];
    struct findings findings = {0};
    checks_run(&(struct check){.lacking = {NULL, "one node", "shards"}, .findings = &findings},
               results);
    assert_int_equal(results[LEVEL_HOST].status, CHECK_SKIPPED);
    for (int level = LEVEL_GPU; level < LEVEL_COUNT; level++) {
        assert_int_equal(results[level].status, CHECK_SKIPPED);
        assert_string_equal(results[level].reason, "shards");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_huge_step_shares_one_request_with_many_ids),
        cmocka_unit_test(one_old_nccl_means_one_id),
        cmocka_unit_test(bus_bandwidth_follows_nccl_tests),
        cmocka_unit_test(slow_links_get_small_buffers),
        cmocka_unit_test(the_floor_is_for_all_the_gpus_of_two_nodes),
        cmocka_unit_test(a_part_of_a_node_need_reach_only_its_part_of_the_floor),
        cmocka_unit_test(mig_instances_that_cuda_hides_are_no_fault),
        cmocka_unit_test(peer_mappings_that_ran_out_are_given_back_to_nccl),
        cmocka_unit_test(thousands_of_troubles_make_few_findings),
        cmocka_unit_test(a_bad_peer_link_is_named_as_a_pair),
        cmocka_unit_test(a_cut_between_nodes_is_traced_to_its_end),
        cmocka_unit_test(without_a_culprit_no_node_is_excluded),
        cmocka_unit_test(an_nccl_that_does_not_suit_the_driver_fails_no_job),
        cmocka_unit_test(nvls_slots_that_all_nodes_lack_exclude_none),
        cmocka_unit_test(a_lost_helper_fails_the_level_and_blames_no_gpu),
        cmocka_unit_test(shared_gpus_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

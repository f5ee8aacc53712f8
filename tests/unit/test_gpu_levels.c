/* test_gpu_levels.c - rank 0's reasoning, against scripted probes: large steps, and faults that the
 * stand-in libraries do not have. tests/gpu/ runs the real probe. */
#include "checks/gpu/levels.h"
#include "probe/protocol.h"
#include "wire/json.h"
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
    const char *lose_helper_at;
    /* May change one GPU's result, which starts out healthy. */
    void (*fault)(int slot, const json_t *request, json_t *result);

    size_t ids_used, init_requests, restarts;
    int largest_allreduce;
    struct check_result results[LEVEL_COUNT];
    struct findings findings;
};

static bool is_op(const json_t *request, const char *op)
{
    return strcmp(json_text(request, "op"), op) == 0;
}

static json_t *answer(struct world *world, int rank, const json_t *request)
{
    if (is_op(request, "id"))
        return json_pack("{ss}", "id", "00");
    int bytes = json_int(request, "bytes", 0);
    json_t *result = json_pack("{sb si si sf}", "ok", true, "capacity", CAPACITY, "nvlinks", 18,
                               "seconds", bytes / world->gbps / 1e9);
    if (world->fault)
        world->fault(rank, request, result);
    json_t *reply = json_pack("{s[o]}", "gpus", result);
    if (is_op(request, "open")) {
        bool scalable = rank == 0 || rank != world->rank_with_old_nccl;
        json_object_set_new(reply, "nccl",
                            json_pack("{ss sb}", "version", "2.28.9", "scalable", scalable));
        json_object_set_new(reply, "host",
                            json_pack("{si}", "installed_gpus", world->installed_gpus));
        json_object_set_new(reply, "ids", json_pack("[{ss}]", "id", "00"));
    }
    if (is_op(request, "nccl_allreduce") && bytes > world->largest_allreduce)
        world->largest_allreduce = bytes;
    return reply;
}

static bool ask(void *context, struct probe_call *calls, size_t count, double seconds, double grace,
                const char *what)
{
    (void)grace, (void)what;
    struct world *world = context;
    if (world->lose_helper_at && is_op(calls[0].request, world->lose_helper_at))
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *request = calls[i].request;
        assert_true(json_double(request, "seconds") < seconds);
        if (is_op(request, "nccl_init")) {
            world->ids_used = json_array_size(json_object_get(request, "ids"));
            world->init_requests += i == 0 || request != calls[i - 1].request;
        }
        world->restarts += calls[i].restart;
        calls[i].outcome = PROBE_ANSWERED;
        calls[i].reply = answer(world, calls[i].rank, request);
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

static void break_down(json_t *result, const char *error)
{
    json_object_del(result, "ok");
    json_object_set_new(result, "error", json_string(error));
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

static void only_the_first_mig_instance_shows(int slot, const json_t *request, json_t *result)
{
    (void)request;
    json_object_clear(result);
    json_object_update_new(result, slot ? json_pack("{ss}", "error", "the driver does not show it")
                                        : json_pack("{sb ss}", "mig", true, "skip", "MIG"));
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

static void peers_run_out(int slot, const json_t *request, json_t *result)
{
    (void)slot;
    if (is_op(request, "peer_map")) {
        json_object_del(result, "ok");
        json_object_set_new(result, "skip", json_string("too many peers"));
        json_object_set_new(result, "cause", json_integer(CAUSE_PEER_UNMAPPED));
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

static void no_gpu_opens(int slot, const json_t *request, json_t *result)
{
    (void)slot, (void)request;
    break_down(result, "CUDA_ERROR_UNKNOWN");
}

static void each_gpu_has_its_own_story(int slot, const json_t *request, json_t *result)
{
    (void)request;
    json_object_set_new(result, "ecc_errors", json_integer(slot + 1));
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
static void one_peer_link_corrupts(int slot, const json_t *request, json_t *result)
{
    const json_t *own = json_array_get(json_object_get(request, "each"), 0);
    const json_t *members = json_object_get(own, "members");
    int ends = own ? 0 : 2;
    for (size_t i = 0; i < json_array_size(members); i++)
        ends += json_integer_value(json_array_get(members, i)) % 2;
    if (is_op(request, "peer_verify") && slot / 4 == 1 && ends == 2)
        json_object_set_new(result, "wrong", json_integer(1));
}

static void a_bad_peer_link_is_named_as_a_pair(void **state)
{
    (void)state;
    struct world world = {.nodes = 3, .gpus = 4, .gbps = 100, .fault = one_peer_link_corrupts};
    run(&world);
    expect(&world, "peer_pair_failed", "n2:g1,n2:g3", "n2");
    assert_int_equal(world.results[LEVEL_NCCL].status, CHECK_SKIPPED);
}

static void only_the_whole_step_fails(int slot, const json_t *request, json_t *result)
{
    if (is_op(request, "nccl_allreduce") && !json_object_get(request, "each") && slot == 5)
        break_down(result, "Got completion with error 12");
}

static void nccl_fails_everywhere(int slot, const json_t *request, json_t *result)
{
    (void)slot;
    if (is_op(request, "nccl_init") || is_op(request, "nccl_allreduce"))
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

static void stall(json_t *result, enum probe_stage stage)
{
    json_object_del(result, "ok");
    json_object_set_new(result, "stuck", json_true());
    json_object_set_new(result, "stage", json_integer(stage));
}

/* The second GPU of the third node, of two GPUs each. */
static void one_rail_is_cut(int slot, const json_t *request, json_t *result)
{
    if (is_op(request, "nccl_exchange") && slot == 5)
        stall(result, STAGE_SMALL_MESSAGE);
}

static void one_node_is_cut_off(int slot, const json_t *request, json_t *result)
{
    if ((is_op(request, "nccl_allreduce") && !json_object_get(request, "each")) ||
        (is_op(request, "nccl_exchange") && slot / 2 == 2))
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

static void nccl_is_too_new(int slot, const json_t *request, json_t *result)
{
    (void)slot;
    if (is_op(request, "nccl_init")) {
        break_down(result, "the driver is too old");
        json_object_set_new(result, "cause", json_integer(CAUSE_NCCL_UNFIT));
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

static void no_node_has_nvls_slots(int slot, const json_t *request, json_t *result)
{
    if (is_op(request, "nccl_init") && slot % 2 == 0) {
        break_down(result, "no slot");
        json_object_set_new(result, "cause", json_integer(CAUSE_NVLS_SLOTS));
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
        const char *op;
        enum check_level level;
    } cases[] = {{"open", LEVEL_GPU},
                 {"peer_map", LEVEL_PEER},
                 {"peer_reduce", LEVEL_PEER},
                 {"nccl_init", LEVEL_NCCL},
                 {"nccl_exchange", LEVEL_NCCL}};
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

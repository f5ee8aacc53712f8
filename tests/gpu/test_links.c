/* test_links.c - the links between GPUs through real probes, on the stand-ins' kinds of machine.
 *
 * Steps of several nodes have a profile of the network, under which the stand-in's rates do not
 * depend on how busy this machine is. So no warning of slowness is excused. */
#include "tests/gpu/local_step.h"
#include "tests/gpu/scenarios.h"
#include "tests/unit/table.h"

#define GPU0 "0000:1a:00.0"
#define GPU1 "0000:2a:00.0"
#define GPU2 "0000:3a:00.0"
#define GPU3 "0000:4a:00.0"
#define PCIE_ONLY "nvlinks_down=18"

struct scenario {
    const char *title;
    size_t nodes, gpus, gpus_per_task;
    const char *profile;  /* DDP_SIM_FAULTS on all nodes */
    const char *faults;   /* and on the last */
    const char *statuses; /* of the peer and NCCL levels: pass, warn, fail or skipped, by initial */
    const char *findings; /* each as KIND=GPUS, or KIND=NODES if it names no GPU */
    const char *words;    /* in the first message */
    size_t first_rack;    /* its nodes, where the step has two NVL72 racks */
    const char *visible;  /* CUDA_VISIBLE_DEVICES, a word for each node */
    double floor_gbps;
    double pair_gbps; /* expected, if not 0 */
};

/* The stand-in's network carries 0.25 GB/s for each pair of GPUs, and NVLink ten times as much. */
static const struct scenario scenarios[] = {
    {"racks of 18 and 2", 20, 1, 1, "", "", "sp", "", .first_rack = 18, .floor_gbps = 0.24,
     .pair_gbps = 0.25},
    {"racks of 2 and 18", 20, 1, 1, "", "", "sp", "", .first_rack = 2},
    {"racks of 10 and 10", 20, 1, 1, "", "", "sp", "", .first_rack = 10},
    {"one rack", 3, 2, 2, "nvl72", "", "pp", "", .pair_gbps = 5},
    {"a slow node in the rack of 2", 20, 1, 1, "", "slow_link=0.02", "sw", "node_slow=n20:" GPU0,
     .first_rack = 18},
    {"NVLink no faster than the network", 6, 1, 1, "", "slow_link=0.25", "sw", "node_slow=n6:" GPU0,
     "2.5 GB/s over NVLink", .first_rack = 2},
    {"racks with a floor that only NVLink passes", 4, 1, 1, "", "", "sf",
     "network_below_floor=n1,n2,n3,n4", .first_rack = 2, .floor_gbps = 1},

    {"bridged pairs", 1, 4, 1, "bridged", "", "pp", .findings = ""},
    {"bridged pairs in one task", 2, 4, 4, "bridged,rails", "", "pp", .findings = ""},
    {"a broken PCIe path to a bridged card", 1, 4, 1, "bridged", "flip_pcie@*:2", "wp",
     "peer_pcie_failed=n1:" GPU0 ",n1:" GPU1 ",n1:" GPU2, .words = "over PCIe"},
    {"all PCIe paths broken", 1, 4, 4, "bridged", "flip_pcie", "wp",
     .findings = "peer_pcie_failed=n1:" GPU0 ",n1:" GPU1 ",n1:" GPU2 ",n1:" GPU3},
    {"a broken card whose bridge leads out of the step", 1, 3, 1, "bridged", "flip_peer@*:2", "wp",
     .findings = "peer_pcie_failed=n1:" GPU2},
    {"a broken bridge", 1, 4, 1, "bridged", "flip_peer@*:2", "fs",
     .findings = "peer_pair_failed=n1:" GPU2 ",n1:" GPU3},
    {"a broken bridge where only bridges give access", 1, 4, 4, "bridged,peer_groups=2",
     "flip_peer@*:0", "fs", .findings = "peer_pair_failed=n1:" GPU0 ",n1:" GPU1},
    {"a slow bridge", 1, 4, 2, "bridged", "slow_link=0.05@*:3", "wp",
     .findings = "peer_slow=n1:" GPU2 ",n1:" GPU3},
    {"a bridged card that is slow on all links", 1, 4, 1, "bridged", "slow_link=0.002@*:3", "wp",
     .findings = "peer_slow=n1:" GPU3},

    {"the same rails in another order", 3, 2, 1, "rails=isolated", "", "pp", "",
     .visible = "0,1 0,1 1,0", .pair_gbps = 0.5},
    {"one rail in common, and no way across", 3, 2, 2, "rails=isolated", "", "pp", "",
     .visible = "0,1 0,1 1,2"},
    {"one rail in common, and a slow GPU on it", 3, 2, 2, "rails=isolated", "slow_link=0.02@*:1",
     "pw", "node_slow=n3:" GPU1, .visible = "0,1 0,1 1,2"},
    {"one rail in common, and a slow way across", 3, 2, 1, "rails", "", "pp", "",
     .visible = "0,1 0,1 1,2", .floor_gbps = 0.49, .pair_gbps = 0.5},
    {"one rail in common, and a slow GPU off it", 3, 2, 2, "rails", "slow_link@*:2", "pw",
     "gpu_link_slow=n3:" GPU2, .visible = "0,1 0,1 1,2"},
    {"no rail in common", 4, 1, 1, "rails", "", "sp", "", .visible = "0 0 0 1", .floor_gbps = 0.24},
    {"no rail in common, and a slow GPU", 4, 1, 1, "rails", "slow_link", "sw", "node_slow=n4:" GPU1,
     "across rails", .visible = "0 0 0 1"},
    {"no rail in common, and no way across", 2, 1, 1, "rails=isolated", "", "sf",
     "link_unreachable=n1:" GPU0 ",n2:" GPU1, .visible = "0 1"},

    {"no rail that all have, and no way across", 3, 2, 2, "rails=isolated", "", "pf",
     "gpu_link_unreachable=n1:" GPU0 " gpu_link_unreachable=n3:" GPU3, "different rails",
     .visible = "0,1 1,2 2,3"},

    {"a rail at half speed", 3, 4, 4, "rails", "half_rail@*:2", "pw", "gpu_link_slow=n3:" GPU2,
     .words = "0.125 GB/s at best, where the same rail reaches 0.25 GB/s"},
    {"a rail at half speed on all nodes", 3, 2, 1, "rails,half_rail@*:1", "", "pp", .findings = ""},
    {"a node at half speed on all rails", 3, 2, 2, "rails", "half_rail", "pp", .findings = ""},

    {"a slow GPU, a task for each", 1, 4, 1, "", "slow_link@*:2", "wp", "peer_slow=n1:" GPU2,
     .words = "slow over NVLink"},
    {"a slow GPU, one task for all", 1, 4, 4, "", "slow_link@*:0", "wp",
     .findings = "peer_slow=n1:" GPU0},
    {"a slow GPU without NVLink", 1, 4, 4, PCIE_ONLY, "slow_link@*:1", "wp", "peer_slow=n1:" GPU1,
     .words = "slow over PCIe"},
    {"a slow GPU on one of two nodes", 2, 4, 4, "rails", "slow_link=0.04@*:1", "wp",
     .findings = "peer_slow=n2:" GPU1},
    {"a GPU without access, a task for each", 1, 4, 1, "", "no_peer@*:2", "sp",
     .findings = "peer_access_missing=n1:" GPU2},
    {"a GPU without access, one task for all", 1, 4, 4, "", "no_peer@*:0", "sp",
     .findings = "peer_access_missing=n1:" GPU0},
    {"no GPU has access", 1, 4, 1, "no_peer", "", "sp", .findings = ""},
    {"access by pairs", 1, 4, 1, "bridged,peer_groups=2", "", "sp", .findings = ""},
    {"access by pairs, and half a pair", 1, 3, 3, "bridged,peer_groups=2", "", "sp",
     .findings = ""},
    {"access by socket", 1, 8, 8, PCIE_ONLY ",peer_groups=4", "", "sp", .findings = ""},
    {"access by socket, three and one", 1, 4, 1, PCIE_ONLY ",peer_groups=4", "", "sp", "",
     .visible = "1,2,3,4"},

    {"every pair of a node is broken", 1, 3, 3, "", "flip_peer", "fs",
     .findings = "peer_node_failed=n1"},
    {"NCCL fails between two GPUs", 1, 3, 1, "", "flip_nccl_pair@*:0,flip_nccl_pair@*:2", "pf",
     .findings = "nccl_pair_failed=n1:" GPU0 ",n1:" GPU2},

    {"a floor just below the pair rate", 3, 2, 2, "rails", "slow_link=0.2@*:1", "pp", "",
     .floor_gbps = 0.399, .pair_gbps = 0.4},
    {"a floor just above the pair rate", 3, 2, 2, "rails", "slow_link=0.2@*:1", "pf",
     "gpu_link_below_floor=n3:" GPU1, "1/2 of min_busbw", .floor_gbps = 0.401, .pair_gbps = 0.4},
};

static void edit_env(const struct local_step *step, size_t node, size_t task, struct strlist *env)
{
    (void)task;
    const struct scenario *scenario = step->context;
    struct strlist visible = words_of(scenario->visible ? scenario->visible : "");
    const char *rack = !scenario->first_rack         ? ""
                       : node < scenario->first_rack ? "nvl72=1"
                                                     : "nvl72=2";
    char *faults = must_format("%s,%s,%s", rack, scenario->profile,
                               node + 1 == step->nodes ? scenario->faults : "");
    char *count = must_format("%zu", visible.count ? 8 : step->gpus);
    env_set(env, "LD_LIBRARY_PATH", BUILD_DIR "/tests/sim/lib");
    env_set(env, "NCCL_SOCKET_IFNAME", "lo");
    env_set(env, "DDP_SIM_GPUS", count);
    env_set(env, "DDP_SIM_FAULTS", faults);
    env_set(env, "CUDA_VISIBLE_DEVICES", visible.count ? visible.items[node] : NULL);
    strlist_clear(&visible);
    free(faults);
    free(count);
}

/* These depend on the machine that runs the test. */
static bool is_incidental(const struct finding *finding)
{
    return text_after(finding->kind, "rdma_") || strcmp(finding->kind, "shm_small") == 0 ||
           strcmp(finding->kind, "memlock_low") == 0 ||
           strcmp(finding->kind, "nccl_on_sockets") == 0;
}

static void run_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct local_step step = {
        BUILD_DIR "/gpu/ddp-gpu-probe", scenario->nodes,   scenario->gpus,
        scenario->gpus_per_task,        .timeout = 120,    .floor_gbps = scenario->floor_gbps,
        .edit_env = edit_env,           .context = *state,
    };
    local_step_run(&step);

    struct strlist summary = {0};
    bool incidental = false;
    for (size_t i = 0; i < step.findings.count; i++) {
        const struct finding *finding = step.findings.items[i];
        print_message("%s\n", finding->message);
        incidental |= is_incidental(finding);
        if (is_incidental(finding))
            continue;
        if (!summary.count && scenario->words)
            assert_non_null(strstr(finding->message, scenario->words));
        char *who = strlist_join(finding->gpus.count ? &finding->gpus : &finding->nodes, ",");
        strlist_addf(&summary, "%s=%s", finding->kind, who);
        free(who);
    }
    assert_row_list(scenario->title, &summary, scenario->findings);

    static const char initials[] = {
        [CHECK_SKIPPED] = 's', [CHECK_PASS] = 'p', [CHECK_WARN] = 'w', [CHECK_FAIL] = 'f'};
    char statuses[] = {initials[step.results[LEVEL_PEER].status],
                       initials[step.results[LEVEL_NCCL].status], '\0'};
    if (incidental && statuses[1] == 'w' && scenario->statuses[1] == 'p')
        statuses[1] = 'p';
    assert_string_equal(statuses, scenario->statuses);
    if (statuses[1] != 'f')
        assert_int_equal(step.results[LEVEL_NCCL].pair_gbps > 0, scenario->nodes > 1);
    if (scenario->pair_gbps > 0)
        assert_float_equal(step.results[LEVEL_NCCL].pair_gbps, scenario->pair_gbps, 5e-4);
    local_step_clear(&step);
}

SCENARIOS_MAIN(scenarios, run_scenario, NULL, NULL)

/* test_faults.c - the GPU levels through real probes on the stand-ins: each fault, its finding. */
#include "common/base/text.h"
#include "tests/gpu/local_step.h"
#include "tests/gpu/scenarios.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define GPU0 "0000:1a:00.0"
#define GPU1 "0000:2a:00.0"
#define GPU2 "0000:3a:00.0"

#define LONE "nccl_failed_on_one_gpu=n1"
#define NO_SHM "nccl_init_error=Error while creating shared memory segment /dev/shm/nccl-x"
#define NO_SLOTS                                                                                  \
    "nccl_init_error=Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 : CUDA " \
    "error 2 'out of memory'."
#define NO_SLOTS_BEFORE_2_27 \
    "nccl_init_error=transport/nvls.cc:254 NCCL WARN Cuda failure 2 'out of memory'"

enum { PATIENT_SECONDS = 120, HANG_SECONDS = 3 };

struct scenario {
    const char *title;
    size_t nodes, gpus, gpus_per_task;
    const char *faults;   /* DDP_SIM_FAULTS on n2, or on n1 if it is alone */
    const char *statuses; /* of the three levels: pass, warn, fail or skipped, by initial */
    const char *findings; /* each as KIND=GPUS, or KIND=NODES if it names no GPU */
    const char *words;    /* in the first message, or else in the first reason to skip */
    const char *setting;  /* NAME=VALUE for the faulty node */
    bool hangs, own_gpu_only;
    int signal; /* for the probe of rank `victim`, just before it is asked for `op` */
    enum probe_op op;
    int victim;
    double floor_gbps;
    const char *excludes; /* by each finding, if given */
};

static const struct scenario scenarios[] = {
    {"one GPU", 1, 1, 1, "", "psp", "", .words = "one GPU per node"},
    {"a task per GPU", 1, 8, 1, "", "ppp", .findings = ""},
    {"one task for all GPUs", 1, 8, 8, "", "ppp", .findings = ""},
    {"tasks of two GPUs on two nodes", 2, 4, 2, "", "ppp", .findings = ""},
    {"no NVML", 1, 2, 1, "no_nvml", "wpf", "health_unchecked=n1 nccl_failed=n1",
     .words = "health is not checked: Driver/library version mismatch"},
    {"the user's NCCL_COMM_ID", 1, 2, 1, "", "ppp", "", .setting = "NCCL_COMM_ID=127.0.0.1:1"},
    {"non-blocking NCCL", 2, 2, 1, "", "ppp", "", .setting = "NCCL_COMM_BLOCKING=0"},

    {"exclusive mode", 2, 2, 1, "exclusive@*:1", "sss", "", .words = GPU1 " on n2: in exclusive"},
    {"MIG", 1, 2, 2, "mig", "sss", "", .words = "MIG"},
    {"MPS", 1, 2, 1, "mps", "sss", "", .words = "MPS"},
    {"little memory", 1, 2, 1, "low_memory@*:0", "sss", "", .words = "too little free memory"},
    {"kernels that do not load", 1, 1, 1, "no_image", "sss", "gpu_kernels_unloadable=n1:" GPU0,
     .words = "do not load"},
    {"kernels that one GPU does not load", 2, 2, 1, "no_image@*:1", "sss",
     .findings = "gpu_kernels_unloadable=n2:" GPU1, .excludes = ""},
    {"no peer access", 2, 2, 1, "no_peer@*:1", "psp", "", .words = "n2: no peer access"},
    {"tasks that see only their GPU", 1, 2, 1, "", "psp", "", "do not see", .own_gpu_only = true},
    {"peer access switched off", 1, 2, 1, "flip_peer", "psp", "", "NCCL_P2P_DISABLE",
     .setting = "NCCL_P2P_DISABLE=1"},

    {"ECC errors", 2, 2, 1, "ecc=3@*:1", "wpp", "gpu_ecc_errors=n2:" GPU1, .words = "3 uncorr"},
    {"a failed remap", 1, 2, 2, "remap_failed@*:1", "fss", .findings = "gpu_remap_failed=n1:" GPU1},
    {"a pending remap", 1, 1, 1, "remap_pending", "wsp", .findings = "gpu_remap_pending=n1:" GPU0},
    {"a slowdown", 1, 2, 1, "slowdown@*:0", "wpp", .findings = "gpu_slowdown=n1:" GPU0},
    {"NVLinks down", 1, 2, 1, "nvlinks_down@*:1", "wpp", .findings = "gpu_nvlinks_down=n1:" GPU1},
    {"narrow PCIe", 1, 2, 1, "narrow_pcie@*:1", "wpp", "gpu_pcie_narrow=n1:" GPU1,
     .words = "4 of 16"},
    {"fabric not ready", 1, 1, 1, "fabric", "wsp", .findings = "gpu_fabric_not_ready=n1:" GPU0},
    {"degraded fabric", 2, 2, 1, "fabric_health@*:1", "wpp", "gpu_fabric_degraded=n2:" GPU1,
     .words = "bandwidth"},
    {"a bad route, told by an older driver", 1, 1, 1, "fabric_health=0x9a,driver=570.1", "wsp",
     "gpu_fabric_degraded=n1:" GPU0, .words = "route"},
    {"a fabric without a partition", 1, 1, 1, "fabric_health=0x4aa", "wsp",
     "gpu_fabric_degraded=n1:" GPU0, .words = "configured"},
    {"thermal slowdown", 1, 2, 1, "thermal@*:1", "wpp", "gpu_slowdown=n1:" GPU1,
     .words = "thermal"},
    {"a power cap", 1, 2, 1, "power_cap", "ppp", .findings = ""},
    {"a reset required", 2, 2, 1, "recovery=1@*:1", "fss",
     .findings = "gpu_reset_required=n2:" GPU1},
    {"a reboot required", 1, 1, 1, "recovery=2", "fss", .findings = "gpu_reboot_required=n1:" GPU0},
    {"a drain and a reset asked for", 1, 1, 1, "recovery=4", "fss",
     .findings = "gpu_reset_required=n1:" GPU0},
    {"peer traffic to be drained", 1, 1, 1, "recovery=3", "wsp",
     .findings = "gpu_recovery_pending=n1:" GPU0},
    {"GH200", 1, 1, 1, "gh200", "psp", .findings = ""},
    {"GH200 with a stray process", 1, 1, 1, "gh200,busy=20", "wsp",
     .findings = "gpu_memory_held=n1:" GPU0},
    {"Blackwell", 1, 4, 4, "blackwell", "ppp", .findings = ""},
    {"Blackwell with links down", 1, 4, 4, "blackwell,nvlinks_down@*:1", "wpp",
     "gpu_nvlinks_down=n1:" GPU1, .words = "16 NVLinks"},
    {"memory held", 2, 2, 1, "busy=100@*:1", "wpp", "gpu_memory_held=n2:" GPU1,
     .words = "100 of 256 MiB"},
    {"all memory held", 1, 1, 1, "busy=250", "sss", .findings = "gpu_memory_held=n1:" GPU0},
    {"another driver", 3, 1, 1, "driver=570.1", "wsp", "driver_versions_differ=n2",
     .words = "570.1"},
    {"another NCCL", 3, 1, 1, "nccl_version", "wss", .findings = "nccl_versions_differ=n2"},

    {"no GPU at all", 2, 2, 1, "no_device", "fss", "gpu_no_driver=n2:#0,n2:#1",
     .words = "CUDA_ERROR_NO_DEVICE"},
    {"a GPU missing", 1, 3, 3, "no_device@*:2", "fss", .findings = "gpu_failed=n1:#2"},
    {"a GPU that does not open", 2, 2, 2, "no_open@*:1", "fss", .findings = "gpu_failed=n2:" GPU1},
    {"a lost GPU", 2, 2, 1, "lost@*:0", "fss", .findings = "gpu_lost=n2:" GPU0},
    {"a wrong kernel", 2, 2, 2, "flip_kernel@*:1", "fss", .findings = "gpu_wrong_result=n2:" GPU1},
    {"a kernel that hangs", 2, 2, 2, "hang_kernel@*:1", "fss", "gpu_hung=n2:" GPU1, .hangs = true},
    {"a crash in a kernel", 3, 1, 1, "crash_kernel", "fss", "probe_crashed=n2",
     .words = "signal 11"},

    {"wrong peer data, in a task", 2, 4, 4, "flip_peer@*:2", "pfs",
     .findings = "peer_gpu_failed=n2:" GPU2},
    {"wrong peer data, across tasks", 1, 3, 1, "flip_peer@*:0", "pfs",
     .findings = "peer_gpu_failed=n1:" GPU0},

    {"wrong peer data without NVLink", 2, 3, 1, "flip_peer@*:2,nvlinks_down=18", "wwp",
     .findings = "gpu_nvlinks_down=n2:" GPU0 ",n2:" GPU1 ",n2:" GPU2 " peer_pcie_failed=n2:" GPU2},

    {"no network plugin anywhere", 1, 2, 1, "nccl_init_error=Failed to initialize any NET plugin",
     "pps", .findings = "nccl_unusable=n1"},
    {"no network plugin on one node", 3, 1, 1,
     "nccl_init_error=Failed to initialize any NET plugin", "psf", "nccl_gpu_failed=n2:" GPU0,
     .hangs = true},
    {"GPUs that a cgroup keeps from NCCL", 1, 2, 1,
     "nccl_init_error=Cuda failure 101 'invalid device ordinal'", "pss", "nccl_gpus_confined=n1",
     .own_gpu_only = true},
    {"NVLS slots used up on a node", 3, 2, 2, NO_SLOTS, "ppf", "nvls_slots_used_up=n2",
     .excludes = "n2"},
    {"NVLS slots used up in a rack", 1, 2, 2, "nvl72," NO_SLOTS, "ppf", "nvls_slots_used_up=n1",
     .excludes = ""},
    {"NVLS slots used up, as NCCL 2.26 logs it", 1, 2, 1, NO_SLOTS_BEFORE_2_27, "ppf",
     "nvls_slots_used_up=n1", .excludes = "n1"},
    {"NVLS short of memory indeed", 1, 2, 1, "busy=200," NO_SLOTS_BEFORE_2_27, "wps",
     .findings = "gpu_memory_held=n1:" GPU0 ",n1:" GPU1 " nccl_unusable=n1"},
    {"/dev/shm full on a node", 3, 1, 1, NO_SHM, "psf", "nccl_shm_full=n2", .excludes = "n2"},
    {"/dev/shm full on all nodes", 1, 2, 1, NO_SHM, "ppf", "nccl_shm_full=n1", .excludes = ""},
    {"NVLS given up, as NCCL 2.28 logs it", 1, 2, 1,
     "network=IB\nNCCL INFO Failed to bind NVLink SHARP (NVLS) Multicast memory", "ppw",
     .findings = "nvls_unavailable=n1"},
    {"NCCL out of memory", 1, 2, 1, "nccl_init_error=Cuda failure 2 'out of memory'", "pps",
     "nccl_unusable=n1", .excludes = ""},
    {"one GPU, and an error in NCCL", 1, 1, 1, "nccl_init_error", "pss", LONE, "failure to start",
     .excludes = ""},
    {"one GPU, and no interface for NCCL", 1, 1, 1, "", "pss", LONE,
     .setting = "NCCL_SOCKET_IFNAME=absent0", .excludes = ""},
    {"one GPU, and wrong data from NCCL", 1, 1, 1, "flip_nccl", "pss", LONE, .excludes = ""},
    {"one GPU, and a hang in NCCL", 1, 1, 1, "hang_nccl_init", "pss", LONE, .hangs = true,
     .excludes = ""},
    {"one GPU, and a crash in NCCL", 1, 1, 1, "crash_collective", "pss", LONE, "signal 11",
     .excludes = ""},
    {"wrong NCCL data", 3, 4, 1, "flip_nccl@*:2", "ppf", .findings = "nccl_gpu_failed=n2:" GPU2},
    {"wrong NCCL data on a lone GPU", 3, 1, 1, "flip_nccl", "psf",
     .findings = "nccl_gpu_failed=n2:" GPU0},
    {"an error in NCCL's start", 3, 2, 1, "nccl_init_error=no room@*:1", "ppf",
     "nccl_gpu_failed=n2:" GPU1, "no room", .hangs = true},
    {"an error on all of a node", 3, 2, 2, "nccl_error=port gone", "ppf", "nccl_node_failed=n2",
     .words = "port gone"},
    {"an interface that one node lacks", 3, 2, 2, "", "ppf", "nccl_node_failed=n2",
     "ncclGetUniqueId", .setting = "NCCL_SOCKET_IFNAME=absent0"},
    {"an interface that the only node lacks", 1, 2, 1, "", "ppf", "nccl_failed=n1",
     "ncclGetUniqueId", .setting = "NCCL_SOCKET_IFNAME=absent0"},
    {"a hang in NCCL's start", 3, 2, 2, "hang_nccl_init@*:1", "ppf", "nccl_gpu_failed=n2:" GPU1,
     .hangs = true},
    {"a hang in a collective", 1, 3, 1, "hang_collective@*:2", "ppf", "nccl_gpu_failed=n1:" GPU2,
     .hangs = true},
    {"a crash in NCCL's start", 3, 2, 1, "crash_nccl_init@*:0", "ppf",
     .findings = "probe_crashed=n2"},
    {"a crash in a collective", 3, 2, 1, "crash_collective@*:1", "ppf",
     .findings = "probe_crashed=n2"},
    {"a link below the floor", 4, 1, 1, "slow_link=0.002", "psf", "node_below_floor=n2:" GPU0,
     .floor_gbps = 0.003},

    {"killed as it opens", 3, 2, 1, "", "fss", "probe_crashed=n3", .signal = SIGKILL, OP_OPEN, 5},
    {"killed among peers", 3, 2, 1, "", "pfs", "probe_crashed=n2", .signal = SIGKILL,
     OP_PEER_REDUCE, 2},
    {"the ID's maker killed", 3, 2, 1, "", "ppf", "probe_crashed=n1", .signal = SIGKILL,
     OP_NCCL_INIT, 0},
    {"killed between pairs", 3, 2, 1, "", "ppf", "probe_crashed=n3", .signal = SIGKILL,
     OP_NCCL_EXCHANGE, 4},
    {"the ID's maker stopped", 3, 2, 1, "", "ppf", "probe_silent=n1", .hangs = true,
     .signal = SIGSTOP, OP_NCCL_INIT, 0},
    {"stopped in the all-reduce", 3, 2, 1, "", "ppf", "probe_silent=n2", .hangs = true,
     .signal = SIGSTOP, OP_NCCL_ALLREDUCE, 3},
    {"stopped between pairs", 2, 2, 1, "", "ppf", "probe_silent=n2", .hangs = true,
     .signal = SIGSTOP, OP_NCCL_EXCHANGE, 2},
};

static void edit_env(const struct local_step *step, size_t node, size_t task, struct strlist *env)
{
    const struct scenario *scenario = step->context;
    char number[24];
    env_set(env, "LD_LIBRARY_PATH", BUILD_DIR "/tests/sim/lib");

    env_set(env, "NCCL_SOCKET_IFNAME", NULL);
    snprintf(number, sizeof(number), "%zu", step->gpus);
    env_set(env, "DDP_SIM_GPUS", number);
    snprintf(number, sizeof(number), "%zu", task);
    env_set(env, "CUDA_VISIBLE_DEVICES", scenario->own_gpu_only ? number : NULL);
    bool faulty = node == 1 || step->nodes == 1;
    env_set(env, "DDP_SIM_FAULTS", faulty ? scenario->faults : NULL);
    if (faulty && scenario->setting)
        strlist_add(env, scenario->setting);
    if (!env_get(env->items, "NCCL_SOCKET_IFNAME"))
        env_set(env, "NCCL_SOCKET_IFNAME", "lo");
}

static void send_signal(const struct local_step *step, const struct probe_call *call, pid_t probe)
{
    const struct scenario *scenario = step->context;
    if (scenario->signal && probe > 0 && call->rank == scenario->victim &&
        call->request->op == scenario->op)
        kill(probe, scenario->signal);
}

/* These depend on the machine that runs the test. */
static bool is_incidental(const struct finding *finding)
{
    static const char *const kinds[] = {"shm_small",      "memlock_low",        "rdma_port_down",
                                        "rdma_port_slow", "rdma_errors_rising", "nccl_on_sockets"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(finding->kind, kinds[i]) == 0)
            return true;
    return false;
}

static void run_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct local_step step = {
        BUILD_DIR "/gpu/ddp-gpu-probe",
        scenario->nodes,
        scenario->gpus,
        scenario->gpus_per_task,
        .timeout = scenario->hangs ? HANG_SECONDS : PATIENT_SECONDS,
        .floor_gbps = scenario->floor_gbps,
        .edit_env = edit_env,
        .before_call = send_signal,
        .context = *state,
    };
    local_step_run(&step);

    struct text summary = {0};
    const char *words = NULL;
    bool incidental = false;
    for (size_t i = 0; i < step.findings.count; i++) {
        const struct finding *finding = step.findings.items[i];
        print_message("%s\n", finding->message);
        incidental |= is_incidental(finding);
        if (is_incidental(finding))
            continue;
        char *excluded = strlist_join(&finding->exclude, ",");
        if (scenario->excludes)
            assert_string_equal(excluded, scenario->excludes);
        free(excluded);
        char *who = strlist_join(finding->gpus.count ? &finding->gpus : &finding->nodes, ",");
        text_printf(&summary, "%s%s=%s", words ? " " : "", finding->kind, who);
        words = words ? words : finding->message;
        free(who);
    }
    assert_string_equal(summary.data ? summary.data : "", scenario->findings);
    free(summary.data);

    static const char initials[] = {
        [CHECK_SKIPPED] = 's', [CHECK_PASS] = 'p', [CHECK_WARN] = 'w', [CHECK_FAIL] = 'f'};
    char statuses[LEVEL_COUNT] = "";
    for (int i = 0; LEVEL_GPU + i < LEVEL_COUNT; i++) {
        const struct check_result *result = &step.results[LEVEL_GPU + i];
        bool excused = incidental && result->status == CHECK_WARN && scenario->statuses[i] == 'p';
        statuses[i] = excused ? 'p' : initials[result->status];
        if (!words && result->status == CHECK_SKIPPED)
            words = result->reason;
    }
    assert_string_equal(statuses, scenario->statuses);
    if (scenario->words && !(words && strstr(words, scenario->words)))
        fail_msg("\"%s\" lacks \"%s\"", words ? words : "", scenario->words);
    local_step_clear(&step);
}

SCENARIOS_MAIN(scenarios, run_scenario, NULL, NULL)

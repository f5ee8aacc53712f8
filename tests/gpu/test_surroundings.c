/* test_surroundings.c - the GPU levels through real probes, in nodes that differ in their RDMA
 * ports, their limits and their copies of NCCL. probe-in-node makes each node. */
#include "common/base/process.h"
#include "common/base/text.h"
#include "tests/gpu/local_step.h"
#include "tests/gpu/scenarios.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define STAND_INS BUILD_DIR "/tests/sim/lib"
#define UP "4:400:A "
#define HALF_RATE "4:200:A "
#define STORAGE "4:25:B "
#define UNCABLED "1:10:A "
#define LOW_MEMLOCK "ulimit -Sl 64"
#define IB "network=IB"
#define TORCH "export VIRTUAL_ENV=$PWD/torch-env"
#define TOO_NEW "nccl_init_error=Cuda failure 'CUDA driver version is insufficient'"
#define NO_IMAGE "nccl_error=Cuda failure 'no kernel image is available for execution'"

/* For LD_LIBRARY_PATH and VIRTUAL_ENV. "cut" ends too early. So does "fatal", but without the
 * offset in its header that shows it, so it crashes the loader. Only "torch-env" has PyTorch. */
static const char make_libraries[] =
    "wheel=venv/lib/python3.11/site-packages/nvidia/nccl/lib\n"
    "mkdir -p first broken cut fatal $wheel\n"
    "cp " STAND_INS "/libnccl.so.2 first\n"
    "cp first/* $wheel\n"
    "cp -r venv torch-env && mkdir torch-env/lib/python3.11/site-packages/torch\n"
    ": >broken/libnccl.so.2\n"
    "head -c 8192 first/* | tee cut/libnccl.so.2 >fatal/libnccl.so.2\n"
    "dd if=/dev/zero of=fatal/libnccl.so.2 bs=8 seek=5 count=1 conv=notrunc status=none";

struct scenario {
    const char *title;
    size_t nodes, gpus;
    const char *faults, *ports;       /* of every node */
    const char *findings;             /* each as KIND=NODES, with a ! for an error */
    const char *n2_faults, *n2_ports; /* where n2 differs */
    const char *setup;                /* a command that runs before the probe */
    const char *search;               /* before the stand-ins on LD_LIBRARY_PATH */
    const char *nccl_path;            /* a part of the report's */
    const char *words;                /* in the last message */
    void (*mishap)(pid_t probe);      /* befalls n2's probe just before it is asked for `op` */
    enum probe_op op;
};

static void flap_link(pid_t probe)
{
    char *path = must_format(
        "/proc/%d/root/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", (int)probe);
    FILE *counter = fopen(path, "w");
    assert_non_null(counter);
    fputs("8\n", counter);
    fclose(counter);
    free(path);
}

static void leave_no_room_for_a_stack(pid_t probe)
{
    char *path = must_format("/proc/%d/statm", (int)probe), *pages = text_read_file(path, 64);
    assert_non_null(pages);
    rlim_t bytes = strtoul(pages, NULL, 10) * sysconf(_SC_PAGESIZE) + (8 << 20);
    assert_int_equal(prlimit(probe, RLIMIT_AS, &(struct rlimit){bytes, bytes}, NULL), 0);
    free(pages);
    free(path);
}

static const struct scenario scenarios[] = {
    {"healthy RDMA", 2, 1, IB, UP UP STORAGE UNCABLED, .findings = ""},
    {"RDMA whose only port is uncabled everywhere", 2, 1, "", UNCABLED, "", .setup = LOW_MEMLOCK},
    {"an RDMA port down", 2, 1, IB, UP UP, "rdma_port_down=n2", .n2_ports = UP UNCABLED,
     .words = "mlx5_1:1"},
    {"an RDMA port at half its rate", 2, 1, IB, UP UP, "rdma_port_slow=n2",
     .n2_ports = UP HALF_RATE, .words = "mlx5_1:1 runs at 200 Gb/s, but at 400"},
    {"RDMA errors that rise", 2, 1, IB, UP, "rdma_errors_rising=n2",
     .words = "link_downed of mlx5_0:1", flap_link, OP_NCCL_ALLREDUCE},
    {"RDMA unused, under low memlock", 2, 1, "", UP, "memlock_low=n1,n2 nccl_on_sockets=n1,n2",
     .setup = LOW_MEMLOCK},
    {"RDMA in a step on one node", 1, 2, "", UP UNCABLED, "", .setup = LOW_MEMLOCK},
    {"RDMA within a rack", 3, 2, "nvl72", UP UP, "", .n2_ports = HALF_RATE UNCABLED, LOW_MEMLOCK},
    {"RDMA within a rack, without MNNVL", 2, 1, "nvl72", UP, "nccl_on_sockets=n1,n2",
     .setup = "export NCCL_MNNVL_ENABLE=0"},
    {"RDMA between racks", 3, 1, "nvl72=1," IB, UP, "", .n2_faults = "nvl72=2," IB},
    {"RDMA unused between racks", 3, 1, "nvl72=1", UP, "nccl_on_sockets=n1,n2,n3",
     .n2_faults = "nvl72=2"},

    {"an unlimited stack", 2, 1, "deep_stack", "", "", .setup = "ulimit -Ss hard"},
    {"a tiny stack", 2, 1, "deep_stack", "", "", .setup = "ulimit -Ss 64"},
    {"a huge stack", 2, 1, "deep_stack", "", "", .setup = "ulimit -Ss 67108864 || ulimit -Ss hard"},
    {"a stack that no machine has", 2, 1, "", "", "stack_limit=n1,n2",
     .setup = "ulimit -Ss 68719476736", .words = "ulimit -s 68719476736"},
    {"more stack than any thread has", 1, 1, "deep_stack=17", .findings = "probe_crashed!=n1"},
    {"no room for a thread's stack", 2, 1, "", "", "probe_limited=n2",
     .mishap = leave_no_room_for_a_stack, OP_OPEN},

    {"an NCCL on the path, and one in a Python environment", 1, 2, "", "", "", .search = "first",
     "/first/"},
    {"an NCCL on the path, and PyTorch's own", 1, 2, "", "", "", .setup = TORCH, "first",
     "/torch-env/"},
    {"the same for a compiled program", 1, 2, "", "", "",
     .setup = TORCH " " PROBE_PYTHON_VARIABLE "=", "first", "/first/"},
    {"an NCCL that does not load", 2, 1, "", "", "nccl_passed_over=n1,n2", .search = "broken",
     STAND_INS, "broken/libnccl.so.2 does not load"},
    {"an NCCL that is cut short", 1, 2, "", "", "nccl_passed_over=n1", .search = "cut", STAND_INS,
     "cut short"},
    {"an NCCL that is too new", 2, 2, TOO_NEW "@/first/", "", "nccl_passed_over=n1,n2",
     .search = "first", STAND_INS, "first/libnccl.so.2 cannot run here"},
    {"an NCCL that is too new for one node", 2, 1, "", "", "nccl_passed_over=n2",
     TOO_NEW "@/first/", .search = "first", STAND_INS},
    {"an NCCL without kernels for the GPU", 1, 2, NO_IMAGE "@/sim/lib/libnccl", "",
     "nccl_passed_over=n1", .nccl_path = "/venv/"},
    {"an NCCL passed over, and then a fault", 3, 1, TOO_NEW "@/first/", "",
     "nccl_gpu_failed!=n2 nccl_passed_over=n1,n2,n3", TOO_NEW "@/first/,flip_nccl",
     .search = "first", STAND_INS},
    {"no NCCL that suits the driver", 1, 2, TOO_NEW, "", "nccl_unusable=n1 nccl_unusable=n1",
     .nccl_path = "/venv/"},
    {"an NCCL that crashes the loader, on one GPU", 1, 1, "", "", "nccl_failed_on_one_gpu=n1",
     .search = "fatal", .words = "the loading of NCCL"},
};

static char folder[] = "/tmp/ddp-nodes-XXXXXX"; /* the tests' working directory */

static const char *either(const char *first, const char *second)
{
    return first ? first : second ? second : "";
}

static void edit_env(const struct local_step *step, size_t index, size_t task, struct strlist *env)
{
    (void)task;
    const struct scenario *scenario = step->context;
    bool n2 = index == 1;
    strlist_clear(env);
    strlist_add(env, "PATH=/usr/bin:/bin");
    strlist_add(env, "NCCL_SOCKET_IFNAME=lo");
    strlist_add(env, "NODE_PROBE=" BUILD_DIR "/gpu/ddp-gpu-probe");
    strlist_addf(env, "NCCL_HOSTID=host%zu", index);
    strlist_addf(env, "VIRTUAL_ENV=%s/venv", folder);
    strlist_addf(env, "LD_LIBRARY_PATH=%s:" STAND_INS, either(scenario->search, "none"));
    strlist_addf(env, "DDP_SIM_GPUS=%zu", step->gpus);
    strlist_addf(env, "DDP_SIM_FAULTS=%s",
                 either(n2 ? scenario->n2_faults : NULL, scenario->faults));
    strlist_addf(env, "NODE_PORTS=%s", either(n2 ? scenario->n2_ports : NULL, scenario->ports));
    strlist_addf(env, "NODE_SETUP=%s", either(scenario->setup, ""));
}

static void cause_mishap(const struct local_step *step, const struct probe_call *call, pid_t probe)
{
    const struct scenario *scenario = step->context;
    if (scenario->mishap && call->rank == 1 && call->request->op == scenario->op)
        scenario->mishap(probe);
}

static bool shell(const char *command)
{
    int status = -1;
    pid_t child = process_start(
        &(struct process_spec){.argv = (char *[]){"/bin/sh", "-ec", (char *)command, folder, NULL},
                               .env = environ,
                               .fds = {0, 1, 2},
                               .fd_count = 3});
    return child > 0 && process_wait(child, 120, &status) && status == 0;
}

/* The machine's hard limit on memlock is not ours to raise. */
static bool is_incidental(const struct finding *finding, const struct scenario *scenario)
{
    if (strcmp(finding->kind, "stack_limit") ==
        0) /* whether 64 GiB is too much depends on it too */
        return strstr(either(scenario->setup, ""), "67108864");
    if (strcmp(finding->kind, "memlock_low") == 0)
        return strcmp(either(scenario->setup, ""), LOW_MEMLOCK) != 0;
    return false;
}

static void run_scenario(void **state)
{
    const struct scenario *scenario = *state;
    if (!shell("unshare --map-root-user --mount mount -t tmpfs none /sys/class"))
        skip();
    struct local_step step = {
        SOURCE_DIR "/tests/gpu/probe-in-node",
        scenario->nodes,
        scenario->gpus,
        scenario->gpus,
        .timeout = 120,
        .edit_env = edit_env,
        .before_call = cause_mishap,
        .context = *state,
    };
    local_step_run(&step);

    struct text summary = {0};
    const char *message = "";
    for (size_t i = 0; i < step.findings.count; i++) {
        const struct finding *finding = step.findings.items[i];
        print_message("%s\n", finding->message);
        if (is_incidental(finding, scenario))
            continue;
        char *nodes = strlist_join(&finding->nodes, ",");
        text_printf(&summary, "%s%s%s=%s", summary.data ? " " : "", finding->kind,
                    finding->severity == SEVERITY_WARNING ? "" : "!", nodes);
        message = finding->message;
        free(nodes);
    }
    assert_string_equal(either(summary.data, ""), scenario->findings);
    assert_non_null(strstr(message, either(scenario->words, "")));
    assert_non_null(strstr(either(step.software.nccl_path, ""), either(scenario->nccl_path, "")));
    if (!*scenario->findings || text_after(scenario->findings, "nccl_passed_over"))
        assert_true(step.results[LEVEL_NCCL].busbw_gbps > 0);
    free(summary.data);
    local_step_clear(&step);
}

static int enter_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) && chdir(folder) == 0 && shell(make_libraries) ? 0 : -1;
}

static int remove_folder(void **state)
{
    (void)state;
    return shell("rm -r \"$0\"") ? 0 : -1;
}

SCENARIOS_MAIN(scenarios, run_scenario, enter_folder, remove_folder)

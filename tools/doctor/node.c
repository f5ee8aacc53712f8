/* node.c - ddp-doctor node: a job's one-node checks, without a job.
 *
 * The GPUs are first counted without being opened. Those that nobody uses then go to the agent as
 * the grant of a one-task step, and its report comes back through a pipe. A node gets drained on
 * status 75, so that is given only for a finding that blames the node. */
#include "tools/doctor/command.h"

#include "agent/verdict/verdict.h"
#include "checks/gpu/health.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/status.h"
#include "common/launch/launch.h"
#include "common/wire/json.h"
#include "gpu/protocol.h"
#include "tools/doctor/gpus.h"
#include "tools/doctor/xids.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPORT_PIPE_BYTES = 1 << 20, XID_SECONDS = 24 * 3600, NOBODY = 65534 };

static const char usage[] =
    "Usage: ddp-doctor node [OPTION]...\n\n"
    "Checks this node's GPUs, their peer memory and NCCL, with no job. GPUs that are in use\n"
    "are counted but not opened. The kernel's log is searched for the last day's Xids.\n\n"
    "  --gpus N           fail if the driver shows fewer than N GPUs\n"
    "  --all              also open GPUs that are in use, or may be\n"
    "  --strict           also fail on a hardware warning, such as ECC errors or an Xid\n"
    "  --full             test with larger buffers\n"
    "  --nccl PATH        the libnccl.so.2 to use, or its folder\n"
    "  --timeout SECONDS  how long any one phase may take (180)\n"
    "  --debug            log each question to the GPUs, and its answer\n"
    "  --json             print a report, as --ddp-report writes it\n\n"
    "Exit status: 0 no fault was found; 75 the node is at fault; 78 it could not be checked.\n";

struct examination {
    struct task task; /* its request goes to the agent */
    long expected;    /* GPUs; -1 if not stated */
    bool all, strict, json, help;

    size_t shown;
    struct strlist idle; /* as entries of CUDA_VISIBLE_DEVICES */
    struct strlist notes;
    struct report_node node;
    struct report helpers_report;
    struct verdict verdict;
};

static int set_option(struct examination *exam, enum option_id id, const char *label,
                      const char *value)
{
    char error[OPTION_ERROR_SIZE];
    bool valid = options_set(&exam->task.request.options, id, value, label, error);
    return valid ? 0 : doctor_refuse("%s", error);
}

static int parse_arguments(int argc, char **argv, struct examination *exam)
{
    static const struct option options[] = {
        {"gpus", required_argument, NULL, 'g'}, {"all", no_argument, NULL, 'a'},
        {"strict", no_argument, NULL, 's'},     {"full", no_argument, NULL, 'f'},
        {"nccl", required_argument, NULL, 'n'}, {"timeout", required_argument, NULL, 't'},
        {"debug", no_argument, NULL, 'd'},      {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},       {0},
    };
    int status = 0;
    for (int option; !status && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        exam->all |= option == 'a';
        exam->strict |= option == 's';
        exam->json |= option == 'j';
        exam->help |= option == 'h';
        if (option == 'g' && !text_to_long(optarg, 0, PROBE_MAX_GPUS, &exam->expected))
            status = doctor_refuse("--gpus takes a number from 0 to %d, not '%s'", PROBE_MAX_GPUS,
                                   optarg);
        else if (option == 'f')
            status = set_option(exam, OPTION_CHECK, "--full", "full");
        else if (option == 'd')
            status = set_option(exam, OPTION_DEBUG, "--debug", "on");
        else if (option == 'n')
            status = set_option(exam, OPTION_NCCL, "--nccl", optarg);
        else if (option == 't')
            status = set_option(exam, OPTION_TIMEOUT, "--timeout", optarg);
        else if (option == ':' || option == '?')
            status = doctor_refuse_option(option, argv);
    }
    if (!status && optind < argc)
        status = doctor_refuse("unexpected argument %s; see ddp-doctor node --help", argv[optind]);
    return status;
}

PRINTF_LIKE(3, 4)
static void add_fault(struct examination *exam, enum finding_id id, const char *format, ...)
{
    const char *node = exam->task.request.layout.node_name;
    va_list args;
    va_start(args, format);
    char *detail = must_vformat(format, args);
    va_end(args);
    struct finding *finding =
        findings_raise(&exam->verdict.report.findings, id, "%s: %s", node, detail);
    finding_blame(finding, node);
    exam->verdict.checks[LEVEL_GPU].status = CHECK_FAIL;
    free(detail);
}

/* What NVML says of a GPU needs no context on it. Its memory may well be in use. */
static void judge_unopened(struct examination *exam, const struct listed_gpu *gpu)
{
    struct gpu_levels node = {.slots = &(struct gpu_slot){.pci = gpu->pci},
                              .node_names = &exam->task.request.layout.node_name};
    struct troubles troubles = {0};
    health_judge_damage(&gpu->facts, 0, &troubles);
    troubles_report(&troubles, &node, &exam->verdict.report.findings);
    if (findings_errors(&exam->verdict.report.findings, 0))
        exam->verdict.checks[LEVEL_GPU].status = CHECK_FAIL;
}

/* Returns whether CUDA shows all of the node's GPUs, which it does not under MIG. */
static bool choose_idle(struct examination *exam, const struct gpu_listing *listing)
{
    bool countable = true;
    exam->shown = listing->count;
    for (size_t i = 0; i < exam->shown; i++) {
        const struct gpu_facts *gpu = &listing->gpus[i].facts;
        const char *pci = listing->gpus[i].pci, *uuid = listing->gpus[i].uuid;
        if (gpu->lost) {
            add_fault(exam, FINDING_GPU_LOST,
                      "GPU %s is lost (fallen off the bus), as NVML reports", pci);
        } else if (gpu->mig || text_after(uuid, "MIG")) {
            countable = false;
            judge_unopened(exam, &listing->gpus[i]);
            strlist_addf(&exam->notes, "GPU %s is split by MIG, and was not opened", pci);
        } else if (!exam->all && gpu_is_in_use(gpu)) {
            judge_unopened(exam, &listing->gpus[i]);
            strlist_addf(&exam->notes, "GPU %s %s, and was not opened", pci,
                         gpu->total_mib ? "is in use" : "may be in use, as NVML does not say");
        } else if (*uuid) {
            strlist_add(&exam->idle, uuid);
        } else {
            strlist_addf(&exam->idle, "%zu", i);
        }
    }
    return countable;
}

static int count_gpus(struct examination *exam, const char *helpers)
{
    const struct options *options = &exam->task.request.options;
    struct probe_reply reply =
        gpus_list(helpers, options->text[OPTION_NCCL], options_timeouts(options).gpu);
    bool countable = choose_idle(exam, &reply.listing);
    bool wanted = exam->expected > 0 || (exam->expected < 0 && !exam->shown && gpus_are_fitted());
    const char *error = reply.listing.error;
    int status = 0;
    if (reply.out_of_memory)
        status = doctor_refuse("ddp-gpu-probe %s", reply.error);
    else if (reply.outcome == PROBE_TIMED_OUT || reply.outcome == PROBE_CRASHED)
        add_fault(exam,
                  reply.outcome == PROBE_TIMED_OUT ? FINDING_DRIVER_HANG : FINDING_LISTING_CRASHED,
                  "the probe that starts the CUDA driver %s", reply.error);
    else if (wanted && reply.outcome == PROBE_NOT_STARTED)
        status = doctor_refuse("%s/ddp-gpu-probe %s", helpers, reply.error);
    else if (reply.listing.foreign)
        strlist_add(&exam->notes, "the GPUs are not NVIDIA's");
    else if (wanted && !exam->shown)
        add_fault(exam, FINDING_NO_DRIVER, "the driver shows no GPU%s%s", *error ? ": " : "",
                  error);
    else if (countable && (long)exam->shown < exam->expected)
        add_fault(exam, FINDING_GPU_MISSING, "the driver shows %zu of its %ld GPUs", exam->shown,
                  exam->expected);
    probe_reply_clear(&reply);
    return status;
}

/* Runs the agent with its words for a job's user kept off the terminal, and returns those. */
static char *launch_quietly(const char *agent, const struct request *request)
{
    static struct reply reply;
    struct text words = {0};
    int terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3);
    int kept = memfd_create("ddp-doctor", MFD_CLOEXEC);
    bool diverted = !debug_is_on() && terminal >= 0 && kept >= 0 && dup2(kept, STDERR_FILENO) >= 0;
    struct step_sockets sockets = link_open_sockets();
    launch_finish(
        &(struct launch){agent, request, .link = link_open(agent, request, &sockets, NULL)},
        &reply);
    reply_clear(&reply);
    if (diverted && dup2(terminal, STDERR_FILENO) >= 0 && lseek(kept, 0, SEEK_SET) == 0)
        text_read_fd(kept, REPLY_MAX_RECORD, &words);
    if (terminal >= 0)
        close(terminal);
    if (kept >= 0)
        close(kept);
    return text_take(&words);
}

/* A batch step gets no variables, ports or binding: only its node's GPUs are checked. */
static void describe_step(struct request *request, const char *gpus, const char *secret)
{
    request->rendezvous.secret = secret;
    request->origin.batch = request->origin.by_doctor = true;
    request->layout.node_count = 1;
    request->layout.local_ranks = "0";
    request->layout.node_list = request->layout.node_name;
    request->grant.step_gpus = gpus;
    for (char **entry = environ; *entry; entry++)
        strlist_add(&request->env, *entry);
    env_set(&request->env, "CUDA_VISIBLE_DEVICES", gpus);
}

static int test_idle_gpus(struct examination *exam, const char *helpers)
{
    const char *name = exam->task.request.layout.node_name;
    if (exam->idle.count == 0 && exam->shown > 0)
        findings_raise(&exam->verdict.report.findings, FINDING_GPUS_UNOPENED,
                       "%s: none of its GPUs was opened", name);
    if (exam->idle.count == 0)
        return 0;
    int channel[2];
    char secret[SECRET_SIZE], path[64];
    if (!text_make_secret(secret) || pipe2(channel, O_CLOEXEC | O_NONBLOCK) != 0)
        return doctor_refuse("cannot make a key and a pipe for the helper");
    fcntl(channel[0], F_SETPIPE_SZ, REPORT_PIPE_BYTES);
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)getpid(), channel[1]);
    set_option(exam, OPTION_REPORT, "report", path);

    char *gpus = strlist_join(&exam->idle, ","), *helper = must_format("%s/ddp-agent", helpers);
    struct request request = exam->task.request;
    describe_step(&request, gpus, secret);
    char *words = launch_quietly(helper, &request);
    close(channel[1]);
    json_t *json = json_loadfd(channel[0], 0, NULL);
    struct report *report = &exam->helpers_report;
    wire_decode(&report_type, json, report);
    json_decref(json);
    close(channel[0]);

    int status = 0;
    if (report->check_count == LEVEL_COUNT) {
        findings_move(&exam->verdict.report.findings, &report->findings);
        memcpy(exam->verdict.checks, report->checks, sizeof(exam->verdict.checks));
        exam->verdict.report.software = report->software;
    } else {
        fputs(words, stderr);
        status = doctor_refuse("the helper gave no report, so the GPUs were not checked");
    }
    request_clear(&request);
    free(words);
    free(helper);
    free(gpus);
    return status;
}

/* NVIDIA's libraries are never loaded as root. A site may keep its GPUs to one group. */
static int give_up_root(void)
{
    struct stat control = {0};
    struct rlimit unlimited = {RLIM_INFINITY, RLIM_INFINITY};
    if (geteuid() != 0)
        return 0;
    if (gpus_are_closed_to_check())
        return doctor_refuse("only root may open " GPUS_CONTROL ", and the check runs as nobody");
    stat(GPUS_CONTROL, &control);
    setrlimit(RLIMIT_MEMLOCK, &unlimited);
    if (setgroups(control.st_gid != 0, &control.st_gid) != 0 || setgid(NOBODY) != 0 ||
        setuid(NOBODY) != 0 || chdir("/") != 0)
        return doctor_refuse("cannot become the user nobody: %s", strerror(errno));
    prctl(PR_SET_DUMPABLE, 1); /* the agent writes its report through /proc */
    setenv("HOME", "/nonexistent", 1);
    return 0;
}

static void add_xids(struct examination *exam, struct findings *xids, bool readable)
{
    findings_move(&exam->verdict.report.findings, xids);
    /* Most users may not read it, and need not hear that of a node that is well. */
    if (!readable && exam->shown && (exam->strict || exam->verdict.report.findings.count))
        strlist_add(&exam->notes, "the kernel's log may not be read, so no Xids were looked for");
}

static int judge(struct examination *exam)
{
    const struct findings *findings = &exam->verdict.report.findings;
    bool blamed = false;
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = findings->items[i];
        if (exam->strict && finding->exclude.count && !finding_is(finding, FINDING_MEMORY_HELD))
            finding->severity = SEVERITY_FAULT;
        blamed |= finding->severity != SEVERITY_WARNING && finding->exclude.count;
    }
    if (blamed)
        return STATUS_FAULT;
    if (findings_errors(findings, 0))
        return STATUS_REFUSED;
    return 0;
}

/* Whether every GPU was opened, and had its health read. The line tells of the other levels. */
static bool is_complete(const struct examination *exam)
{
    const struct findings *findings = &exam->verdict.report.findings;
    for (size_t i = 0; i < findings->count; i++)
        if (finding_is(findings->items[i], FINDING_HEALTH_UNCHECKED))
            return false;
    return exam->idle.count == exam->shown &&
           exam->verdict.checks[LEVEL_GPU].status != CHECK_SKIPPED;
}

static void print_levels(const struct examination *exam)
{
    printf("%s: %s has %zu GPU%s", is_complete(exam) ? "ok" : "partly checked",
           exam->task.request.layout.node_name, exam->shown, text_plural((long)exam->shown));
    if (exam->shown)
        printf(", %zu of them opened", exam->idle.count);
    for (size_t level = LEVEL_GPU; level < exam->helpers_report.check_count; level++) {
        const struct check_result *check = &exam->verdict.checks[level];
        printf("; %s: %s", check->name, check_status_names[check->status]);
        if (*check->reason)
            printf(" (%s)", check->reason);
    }
    putchar('\n');
}

static void print_text(const struct examination *exam)
{
    if (!findings_errors(&exam->verdict.report.findings, 0))
        print_levels(exam);
    doctor_print_findings(&exam->verdict.report.findings, &exam->notes);
}

static void print_report(struct examination *exam)
{
    for (enum check_level level = 0; level < LEVEL_COUNT; level++) {
        struct check_result *check = &exam->verdict.checks[level];
        if (check->status == CHECK_SKIPPED && !*check->reason)
            snprintf(check->reason, sizeof(check->reason), "no GPU was opened");
    }
    exam->node =
        (struct report_node){exam->task.request.layout.node_name, true, .gpus = (int)exam->shown};
    exam->verdict.complete = is_complete(exam);
    exam->verdict.report.nodes = &exam->node;
    exam->verdict.report.node_count = 1;
    json_t *json = wire_encode(&report_type, verdict_report(&exam->task, &exam->verdict));
    json_object_set_new(json, "notes", json_of_strlist(&exam->notes));
    doctor_print_json(json);
}

int doctor_node(int argc, char **argv)
{
    static struct examination exam = {
        .expected = -1,
        .task.request = {.layout.world_size = 1, .slurm.job = "", .slurm.step = ""},
    };
    options_init(&exam.task.request.options);
    int status = parse_arguments(argc, argv, &exam);
    if (status != 0 || exam.help) {
        fputs(status ? "" : usage, stdout);
        return status;
    }

    char *name = doctor_node_name(), *helpers = doctor_helpers_near(NULL);
    debug_start(&exam.task.request.options, name, -1);
    doctor_leave_job();
    exam.task.request.layout.node_name = name;
    exam.task.started = clock_awake();
    struct findings xids = {0};
    bool log_is_readable =
        xids_read(&(struct xid_search){name, clock_now() - XID_SECONDS, NULL}, &xids, &exam.notes);
    status = give_up_root();
    if (status == 0)
        status = count_gpus(&exam, helpers);
    if (status == 0 && findings_errors(&exam.verdict.report.findings, 0) == 0)
        status = test_idle_gpus(&exam, helpers);
    if (status == 0) {
        add_xids(&exam, &xids, log_is_readable);
        status = judge(&exam);
        if (exam.json)
            print_report(&exam);
        else
            print_text(&exam);
    }
    strlist_clear(&exam.idle);
    free(helpers);
    free(name);
    return status;
}

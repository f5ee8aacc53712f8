/* test_facts.c - facts about a running step, read from real processes and the stand-in NVML. */
#include "common/base/clock.h"
#include "common/base/proc.h"
#include "gpu/host_facts.h"
#include "gpu/sampler.h"
#include "gpu/xid.h"
#include "tests/unit/table.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define AWAIT(condition)                                                   \
    for (double end = clock_awake() + 60; !(condition); clock_sleep(0.01)) \
    assert_true(clock_awake() < end)

static int idle(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "a) T (\n");
    while (pause() < 0)
        continue;
    return 0;
}

static void *fork_and_idle(void *unused)
{
    if (fork() >= 0)
        idle(unused);
    return NULL;
}

static void fork_from_a_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, fork_and_idle, NULL);
    idle(NULL);
}

/* The parent of a vfork() sleeps as one that waits for a dead disk does. */
static void wait_in_the_kernel(void)
{
    static char stack[1 << 18];
    clone(idle, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL);
}

static void spin(void)
{
    while (getppid() > 0)
        continue;
}

static pid_t start(void (*run)(void))
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run();
        _exit(0);
    }
    return pid;
}

static void end_process(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

static void finds_the_stopped_child_of_a_thread(void **state)
{
    (void)state;
    struct proc_list tree = {0};
    pid_t root = start(fork_from_a_thread);
    AWAIT((proc_list_tree(&tree, root), tree.count == 2 && *tree.items[1].name == 'a'));
    assert_string_equal(tree.items[1].name, "a) T (?");
    assert_int_equal(tree.items[1].parent, root);

    pid_t child = tree.items[1].pid;
    kill(child, SIGSTOP);
    AWAIT((proc_list_refresh(&tree), proc_list_worst(&tree)->state == PROC_STOPPED));
    assert_int_equal(proc_list_worst(&tree)->pid, child);
    kill(child, SIGKILL); /* it stays as a zombie */
    AWAIT((proc_list_refresh(&tree), proc_list_find(&tree, child)->state == PROC_GONE));

    end_process(root);
    proc_list_tree(&tree, root);
    assert_null(proc_list_worst(&tree));
}

static void tells_one_long_sleep_in_the_kernel_from_two(void **state)
{
    (void)state;
    pid_t pid = start(wait_in_the_kernel);
    struct proc before, now;
    AWAIT((before = proc_read(pid), clock_sleep(0.05), now = proc_read(pid),
           proc_is_stuck(&before, &now)));
    now.sleeps++;
    assert_false(proc_is_stuck(&before, &now));
    end_process(pid);
}

static void keeps_the_cpu_time_of_a_process(void **state)
{
    (void)state;
    struct proc_list tree = {0};
    pid_t pid = start(spin);
    proc_list_tree(&tree, pid);
    AWAIT((proc_list_refresh(&tree), tree.items[0].cpu_seconds >= 0.05));
    end_process(pid);
    proc_list_refresh(&tree);
    assert_true(tree.items[0].state == PROC_GONE && tree.items[0].cpu_seconds >= 0.05);
    proc_list_clear(&tree);
}

static void reads_xids_in_the_forms_that_drivers_log(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"4,9,7500000,-;NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU", "79 0000:3b:00.0 7.5 2"},
        {"4,9,0,-,caller=T1;NVRM: Xid (PCI:000F:01:00): 13, Graphics", "13 000f:01:00.0 0.0 0"},
        {"4,9,0,-;NVRM: Xid (0000:01:00): 48, old", "48 0000:01:00.0 0.0 2"},
        {"4,9,0,-;NVRM: Xid (PCI:0000:b9:00 GPU-I:05): 94, pid=7", "94 0000:b9:00.0 0.0 1"},
        {"4,9,0,-;NVRM: Xid (PCI:0000:01:00): 145, RLW Nonfatal XC0", "145 0000:01:00.0 0.0 1"},
        {"4,9,0,-;NVRM: Xid (PCI:0000:01:00): 145, RLW Fatal XC1", "145 0000:01:00.0 0.0 2"},
        {"6,9,0,-;a;NVRM: Xid (PCI:0000:3b:00): 79[12]: segfault at 0", ""},
        {"4,9,0,-;NVRM: Xid (PCI:0000:3b): 79", ""},
        {"4,9,0,-;NVRM: Xid (PCI:0000:3b:00): ", ""},
        {"4,9,0,-;NVRM: Xid (PCI:", ""},
        {" SUBSYSTEM=pci", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct xid xid;
        char *got = xid_parse(rows[i][0], &xid)
                        ? must_format("%d %s %.1f %d", xid.code, xid.pci, xid.time, xid.kind)
                        : must_strdup("");
        assert_row(rows[i][0], got, rows[i][1]);
    }
}

static void gives_xids_nvidias_meanings(void **state)
{
    (void)state;
    static const struct {
        int code;
        enum xid_kind kind;
        const char *words;
    } rows[] = {
        {45, XID_OTHER, "cleaned up"},       {62, XID_FATAL, "micro-controller"},
        {95, XID_FATAL, "uncontained"},      {109, XID_FATAL, "context switch"},
        {140, XID_FATAL, "unrecovered ECC"}, {144, XID_OTHER, "NVLink"},
        {145, XID_OTHER, "NVLink"},          {146, XID_OTHER, "NVLink"},
        {147, XID_OTHER, "NVLink"},          {148, XID_OTHER, "NVLink"},
        {149, XID_OTHER, "NVLink"},          {150, XID_FATAL, "NVLink"},
        {999, XID_OTHER, "Xid 999"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *text = xid_describe(rows[i].code);
        if (xid_kind(rows[i].code) != rows[i].kind || !strstr(text, rows[i].words))
            fail_msg("%s is of kind %d", text, xid_kind(rows[i].code));
        free(text);
    }
}

static void add_text(int fd, const char *text)
{
    assert_true(text_write_fd(fd, text, strlen(text)));
}

static void gives_each_xid_of_the_log_once(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    struct xid_log log = {.fd = ends[0]};
    struct xid xid;
    add_text(ends[1], "6,1,0,-;hello\n4,2,0,-;NVRM: Xid (PCI:0000:3b:00): 31, a\n4,3,0,-;NVRM: Xi");
    assert_true(xid_log_next(&log, &xid) && xid.code == 31);
    assert_false(xid_log_next(&log, &xid));
    add_text(ends[1], "d (PCI:0000:3b:00): 119, b\n");
    assert_true(xid_log_next(&log, &xid) && xid.code == 119);
    assert_false(xid_log_next(&log, &xid));
    xid_log_close(&log);
    assert_false(xid_log_next(&log, &xid));
    close(ends[1]);
}

static bool port_failures_after(const char *command, struct strlist *seen, const char *expected)
{
    struct strlist failures = {0};
    if (system(command) != 0) /* NOLINT(cert-env33-c) */
        return false;
    host_facts_rdma_failures(seen, &failures);
    return strcmp(strlist_join(&failures, ", "), expected) == 0;
}

static void fail_ports_in_a_private_sysfs(void)
{
    struct strlist seen = {0};
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("none", "/sys/class", "tmpfs", 0, NULL) != 0 || chdir("/sys/class") != 0)
        _exit(77);
    _exit(
        !(port_failures_after("p=infiniband/a/ports; mkdir -p $p/1/counters $p/2; ln -s $p/* .; "
                              "echo 4: ACTIVE >1/state; echo 1: DOWN >2/state; cd 1/counters; "
                              "echo 3 >link_downed; echo 0 >symbol_error",
                              &seen, "") &&
          port_failures_after("echo 9 >1/counters/symbol_error", &seen, "") &&
          port_failures_after("echo 4 >1/counters/link_downed", &seen, "link_downed of a:1 rose") &&
          port_failures_after("echo 1: DOWN >1/state", &seen, "a:1 went down") &&
          port_failures_after("true", &seen, "")));
}

static void names_an_rdma_port_once_when_it_fails(void **state)
{
    (void)state;
    int status;
    waitpid(start(fail_ports_in_a_private_sysfs), &status, 0);
    if (WEXITSTATUS(status) == 77)
        skip();
    assert_int_equal(status, 0);
}

#ifdef HAVE_NVML
static struct gpu_sampler *start_sampler(const char *addresses, const char *faults, int *events)
{
    struct strlist pci = words_of(addresses), env = words_of("DDP_SIM_GPUS=2");
    *events = memfd_create("events", MFD_CLOEXEC);
    strlist_add(&env, "LD_LIBRARY_PATH=" SIM_DIR);
    strlist_addf(&env, "DDP_SIM_EVENTS=/proc/%d/fd/%d", (int)getpid(), *events);
    strlist_addf(&env, "DDP_SIM_FAULTS=%s", faults);
    struct gpu_sampler *sampler = gpu_sampler_start(&pci, env.items);
    strlist_clear(&pci);
    strlist_clear(&env);
    return sampler;
}

static void assert_sample(struct gpu_sampler *sampler, const char *expected)
{
    struct gpu_sample sample;
    struct text text = {0};
    gpu_sampler_ask(sampler);
    AWAIT(gpu_sampler_take(sampler, &sample));
    text_printf(&text, "%s", sample.error);
    for (const struct sampled_gpu *gpu = sample.gpus; gpu < sample.gpus + sample.count; gpu++) {
        text_printf(&text, "[%s use=%d ecc=%d recovery=%d%s", gpu->pci, gpu->use, gpu->ecc_errors,
                    gpu->recovery, gpu->lost ? " lost" : "");
        for (size_t i = 0; i < gpu->pid_count; i++)
            text_printf(&text, gpu->pids[i] == getpid() ? " me" : " other");
        for (size_t i = 0; i < gpu->xid_count; i++)
            text_printf(&text, " xid=%d", gpu->xids[i]);
        text_printf(&text, "]");
    }
    wire_clear(&gpu_sample_type, &sample);
    assert_row("a sample", text_take(&text), expected);
}

static void samples_follow_what_happens_to_the_gpus(void **state)
{
    (void)state;
    int events;
    struct gpu_sampler *sampler = start_sampler("", "busy@*:1", &events);
    assert_sample(sampler, "[0000:1a:00.0 use=0 ecc=0 recovery=0]"
                           "[0000:2a:00.0 use=0 ecc=0 recovery=0 other]");
    dprintf(events,
            "* 0 context pid=%d\n* 0 use 97\n* 1 xid 48\n* 1 xid 48\n* 1 xid 63\n"
            "* 1 ecc 2\n* 1 recovery 1\n",
            (int)getpid());
    assert_sample(sampler, "[0000:1a:00.0 use=97 ecc=0 recovery=0 me]"
                           "[0000:2a:00.0 use=0 ecc=2 recovery=2 other xid=48 xid=63]");
    add_text(events, "* 1 lost\n");
    assert_sample(sampler, "[0000:1a:00.0 use=97 ecc=0 recovery=0 me]"
                           "[0000:2a:00.0 use=-1 ecc=0 recovery=0 lost]");
    gpu_sampler_stop(sampler);
    close(events);
}

static void a_hung_nvml_does_not_hang_the_caller(void **state)
{
    (void)state;
    int events;
    struct gpu_sample sample;
    struct gpu_sampler *sampler = start_sampler("0000:2a:00.0", "", &events);
    assert_sample(sampler, "[0000:2a:00.0 use=0 ecc=0 recovery=0]");
    assert_true(gpu_sampler_waited(sampler) == 0);
    add_text(events, "* * hang\n");
    AWAIT((gpu_sampler_ask(sampler), gpu_sampler_waited(sampler) > 0.3));
    assert_false(gpu_sampler_take(sampler, &sample));
    gpu_sampler_stop(sampler);
    close(events);
}

static void without_nvml_the_only_sample_says_why(void **state)
{
    (void)state;
    int events;
    struct gpu_sampler *sampler = start_sampler("", "no_nvml", &events);
    assert_sample(sampler, "Driver/library version mismatch");
    assert_int_equal(gpu_sampler_fd(sampler), -1);
    gpu_sampler_stop(sampler);
    close(events);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_stopped_child_of_a_thread),
        cmocka_unit_test(tells_one_long_sleep_in_the_kernel_from_two),
        cmocka_unit_test(keeps_the_cpu_time_of_a_process),
        cmocka_unit_test(reads_xids_in_the_forms_that_drivers_log),
        cmocka_unit_test(gives_xids_nvidias_meanings),
        cmocka_unit_test(gives_each_xid_of_the_log_once),
        cmocka_unit_test(names_an_rdma_port_once_when_it_fails),
#ifdef HAVE_NVML
        cmocka_unit_test(samples_follow_what_happens_to_the_gpus),
        cmocka_unit_test(a_hung_nvml_does_not_hang_the_caller),
        cmocka_unit_test(without_nvml_the_only_sample_says_why),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* drain.c - ddp-doctor drain: check this node, and drain it if it is at fault.
 *
 * It reads nothing that a job has written, and it never resumes a node. */
#include "common/base/proc.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/findings/print.h"
#include "common/findings/report.h"
#include "common/findings/system_log.h"
#include "common/slurm/controller.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/command.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

enum {
    CHECK_SECONDS = 1800, /* far more than its phases add up to */
    DRAIN_SECONDS = 120,  /* other nodes may be taking their turns */
    READY_SECONDS = 600,  /* for the driver and the fabric manager, as after a boot */
    PROMPT_SECONDS = 600, /* between the checks that one user's jobs can cause, on average */
    PROMPTS_AT_ONCE = 5,
    MOST_OUTPUT = 1 << 20,
};

static const char usage[] =
    "Usage: ddp-doctor drain [OPTION]...\n\n"
    "Checks this node as ddp-doctor node does, and drains it if it is at fault. It needs root.\n"
    "It returns at once, as a HealthCheckProgram or a check of NHC must, and tells the system\n"
    "log of every fault, and of every check that could not run.\n\n"
    "  --wait    wait for the verdict, and print it too\n"
    "  --strict  also drain on a hardware warning, such as ECC errors or a fatal Xid\n\n"
    "It drains no more nodes at a time than drain=N in plugstack.conf allows; without that, a\n"
    "tenth of the cluster. Exit status: 0, since Slurm drains a node whose epilog fails.\n";

struct drain {
    bool wait, strict;
    long user; /* whose job has prompted it, or -1 */
    char *node;
    struct options site;
};

PRINTF_LIKE(2, 3) static void say(int priority, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = text_make_printable(must_vformat(format, args));
    va_end(args);
    syslog(priority, "%s", text);
    puts(text);
    free(text);
}

/* A file of root's that lasts until the next boot. */
static int open_state(const struct drain *drain, const char *name, long number)
{
    char *path = must_format("/run/" PACKAGE ".%s.%s%.0ld", drain->node, name, number);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

/* Such a file holds one time, or 0. */
static time_t read_time(int fd)
{
    time_t when;
    return pread(fd, &when, sizeof(when), 0) == sizeof(when) ? when : 0;
}

static bool write_time(int fd, time_t when)
{
    return pwrite(fd, &when, sizeof(when), 0) == sizeof(when);
}

/* Each check moves the user's time on, and that may run only so far ahead of the clock. */
static bool may_prompt(const struct drain *drain)
{
    int fd = open_state(drain, "prompts-of.", drain->user);
    flock(fd, LOCK_EX);
    time_t now = time(NULL), used = read_time(fd) > now ? read_time(fd) : now;
    bool may = used - now <= (time_t)(PROMPTS_AT_ONCE - 1) * PROMPT_SECONDS &&
               write_time(fd, used + PROMPT_SECONDS);
    close(fd);
    return may;
}

/* True while the only fault is one that passes once the node's services have started. */
static bool is_starting(const struct drain *drain, const struct findings *findings)
{
    bool not_ready = false;
    for (size_t i = 0; i < findings->count; i++)
        not_ready |= strstr(findings->items[i]->message, "SYSTEM_NOT_READY") ||
                     finding_is(findings->items[i], FINDING_FABRIC);
    int fd = open_state(drain, "not-ready", 0);
    time_t now = time(NULL), since = read_time(fd) ? read_time(fd) : now;
    write_time(fd, not_ready ? since : 0);
    close(fd);
    return not_ready && now - since < READY_SECONDS;
}

/* In a child, which gives up root. Returns its status, with all that it printed in `output`. */
static int run_check(const struct drain *drain, long gpus, struct text *output)
{
    struct strlist words = {0};
    strlist_split(&words, drain->strict ? "node --json --strict" : "node --json", " ");
    strlist_addf(&words, "--gpus=%ld", gpus);
    strlist_addf(&words, "--timeout=%.0f", options_timeouts(&drain->site).gpu);
    if (*drain->site.text[OPTION_NCCL])
        strlist_addf(&words, "--nccl=%s", drain->site.text[OPTION_NCCL]);
    int file = memfd_create("ddp-check", MFD_CLOEXEC), status = 0;
    pid_t child = file >= 0 ? fork() : -1;
    if (child == 0) {
        dup2(file, STDOUT_FILENO);
        dup2(file, STDERR_FILENO);
        process_close_from(STDERR_FILENO + 1);
        optind = 0;
        exit(doctor_node((int)words.count, words.items));
    }
    bool ended = child > 0 && process_wait(child, CHECK_SECONDS, &status);
    if (child > 0 && !ended)
        process_kill(child, 1);
    text_append(output, "", 0);
    if (lseek(file, 0, SEEK_SET) == 0)
        text_read_fd(file, MOST_OUTPUT, output);
    close(file);
    strlist_clear(&words);
    return ended && WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_REFUSED;
}

static void drain_node(const struct drain *drain, const char *cause)
{
    char *limit = must_format("%ld", drain->site.drain), *reason = must_format("%.300s", cause);
    struct records answer =
        controller_ask(DRAIN_SECONDS, "drain", drain->node, limit, reason, NULL);
    if (*answer.error || *answer.objection)
        say(LOG_ERR, "%s is at fault, but is not drained: %s%s", drain->node, answer.error,
            answer.objection);
    else
        say(LOG_ERR, "%s is drained: %s", drain->node, reason);
    records_clear(&answer);
    free(limit);
    free(reason);
}

static void check_and_drain(const struct drain *drain, long gpus)
{
    struct text output = {0};
    struct report report;
    int status = run_check(drain, gpus, &output);
    const char *start = output.data + strcspn(output.data, "{");
    json_t *json = json_loads(start, JSON_DISABLE_EOF_CHECK, NULL);
    wire_decode(&report_type, json, &report);
    json_decref(json);

    const struct findings *findings = &report.findings;
    const char *why = findings->count ? findings->items[0]->message : output.data;
    if (is_starting(drain, findings) && status != 0) {
        say(LOG_WARNING, "%s could not be checked, and may still be starting: %s", drain->node,
            why);
    } else if (status != 0 && (status != STATUS_FAULT || !*print_cause(findings))) {
        say(LOG_WARNING, "%s could not be checked: %.*s", drain->node, (int)strcspn(why, "\n"),
            why);
    } else {
        system_log_findings(findings, drain->node, "", "");
        if (status == STATUS_FAULT)
            drain_node(drain, print_cause(findings));
        else if (report.partly_checked)
            say(LOG_NOTICE, "%s is partly checked, with no fault; run ddp-doctor node",
                drain->node);
        else
            say(drain->user >= 0 ? LOG_NOTICE : LOG_DEBUG, "%s passes its check", drain->node);
    }
    wire_clear(&report_type, &report);
    free(output.data);
}

static void read_site(struct options *options)
{
    struct results unused = {0};
    struct site site = site_discover(&unused);
    char error[OPTION_ERROR_SIZE];
    options_init(options);
    if (site.plugstack) {
        struct plugstack_entry entry = plugstack_read(site.plugstack, "", &unused);
        options_read_site(options, (int)entry.arguments.count, entry.arguments.items, error);
        plugstack_entry_clear(&entry);
    }
    site_clear(&site);
    results_clear(&unused);
}

static void look_after_node(struct drain *drain)
{
    if (drain->user >= 0 && !may_prompt(drain)) {
        say(LOG_NOTICE, "%s is not checked again so soon for the jobs of user %ld", drain->node,
            drain->user);
        return;
    }
    /* A check that is under way may have begun before the job's fault. */
    int lock = open_state(drain, "lock", 0);
    if (flock(lock, drain->wait ? LOCK_EX : LOCK_EX | LOCK_NB) != 0) {
        say(LOG_NOTICE, "%s is not checked: %s", drain->node,
            lock < 0 ? "/run cannot be written" : "an earlier check is still running");
        return;
    }
    read_site(&drain->site);
    struct records known = controller_ask(CONTROLLER_SECONDS, "nodes", drain->node, NULL);
    if (known.node_count == 0)
        say(LOG_WARNING, "%s could not be checked: %s", drain->node,
            *known.error ? known.error : "Slurm has no such node; set SLURMD_NODENAME");
    else if (known.nodes->is_out)
        say(LOG_DEBUG, "%s is out of service already", drain->node);
    else if (known.nodes->gpus > 0)
        check_and_drain(drain, known.nodes->gpus);
    else
        say(drain->user >= 0 ? LOG_NOTICE : LOG_DEBUG, "%s has no GPUs to check", drain->node);
    records_clear(&known);
    close(lock);
}

/* slurmd gives a HealthCheckProgram none of its own variables. Those of any other parent, such as
 * sudo, may be a user's. */
static void inherit_slurm_conf(void)
{
    struct strlist parents = {0};
    char link[40], program[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", (int)getppid());
    if (readlink(link, program, sizeof(program) - 1) > 0 && text_after(basename(program), "slurmd"))
        proc_read_words(getppid(), "environ", &parents);
    const char *conf = env_get(parents.items, "SLURM_CONF");
    if (conf)
        setenv("SLURM_CONF", conf, 0);
    strlist_clear(&parents);
}

/* slurmd kills a script's process group as soon as the script ends. So we end only when the
 * process that goes on has left that group. */
static bool go_into_background(void)
{
    pid_t child = fork();
    if (child == 0)
        return setsid() > 0 && daemon(0, 0) == 0;
    if (child > 0 && waitpid(child, NULL, 0) == child)
        exit(0);
    return false;
}

int doctor_drain(int argc, char **argv)
{
    static const struct option options[] = {
        {"wait", no_argument, NULL, 'w'},
        {"strict", no_argument, NULL, 's'},
        {"after-job-of", required_argument, NULL, 'u'}, /* from the plugin's epilog */
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    static struct drain drain = {.user = -1};
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == ':' || option == '?' ||
            (option == 'u' && !text_to_long(optarg, 0, UINT_MAX, &drain.user)))
            return doctor_refuse_option(option, argv);
        drain.wait |= option == 'w' || option == 'u';
        drain.strict |= option == 's';
    }
    if (optind < argc)
        return doctor_refuse("unexpected argument %s; see ddp-doctor drain --help", argv[optind]);
    if (geteuid() != 0)
        return doctor_refuse("only root can drain a node; ddp-doctor node checks it");

    inherit_slurm_conf();
    if (drain.user >= 0)
        setsid(); /* to outlive the epilog */
    else if (!drain.wait && !go_into_background())
        return doctor_refuse("cannot go into the background: %s", strerror(errno));
    openlog(PACKAGE, 0, LOG_USER);
    drain.node = doctor_node_name();
    doctor_leave_job();
    look_after_node(&drain);
    return 0;
}

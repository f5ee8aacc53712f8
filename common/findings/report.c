/* report.c - the JSON file of --ddp-report. */
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/report.h"
#include "common/wire/json.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WRITE_SECONDS 15

#define KEEP .if_default = WIRE_KEEP
#define OR_NULL .if_default = WIRE_NULL

const char *const check_status_names[] = {"skipped", "pass", "warn", "fail", "reused", NULL};
const char *const report_verdict_names[] = {"", "pass", "warn", "fail", NULL};
static const char *const routes[] = {"direct", "pmix", NULL};
static const char *const id_routes[] = {"", "control", "pmix", NULL};

#define WIRE_OWNER struct check_result
static WIRE_TYPE(check_type, WIRE(name), WIRE(status, .names = check_status_names, KEEP),
                 WIRE(seconds, KEEP), WIRE(busbw_gbps, OR_NULL), WIRE(pair_gbps), WIRE(reason));
#undef WIRE_OWNER

#define WIRE_OWNER struct report_node
static WIRE_TYPE(node_type, WIRE(name, KEEP), WIRE(present, KEEP), WIRE(gpus, KEEP),
                 WIRE(host_gbps));
#undef WIRE_OWNER

#define WIRE_OWNER struct report_rank
static WIRE_TYPE(rank_type, WIRE(rank, KEEP), WIRE(node, KEEP),
                 WIRE(local_rank, .unset = -1, OR_NULL), WIRE(gpu_pci, OR_NULL),
                 WIRE(gpus, OR_NULL), WIRE(visible_devices, OR_NULL), WIRE(cpus, OR_NULL),
                 WIRE(numa_node, .unset = -1, OR_NULL), WIRE(nic, OR_NULL));
#undef WIRE_OWNER

#define WIRE_OWNER struct report_software
WIRE_TYPE(report_software_type, WIRE(gpu_name), WIRE(driver_version), WIRE(cuda_version),
          WIRE(nccl_version), WIRE(nccl_path), WIRE(health_skipped));
#undef WIRE_OWNER

#define WIRE_OWNER struct report_failure
static WIRE_TYPE(failure_type, WIRE(rank, .unset = -1), WIRE(node), WIRE(time), WIRE(status),
                 WIRE(signal));
#undef WIRE_OWNER

#define WIRE_OWNER struct report_outcome
WIRE_TYPE(report_outcome_type, WIRE(status, .unset = -1), WIRE_NESTED(first_failure, failure_type),
          WIRE_NESTED(findings, findings_type));
#undef WIRE_OWNER

static json_t *encode_outcome(const void *value)
{
    const struct report_outcome *outcome = value;
    bool any = outcome->status >= 0 || outcome->findings.count;
    return any ? wire_encode(&report_outcome_type, value) : NULL;
}

static void decode_outcome(const json_t *json, void *value)
{
    wire_decode(&report_outcome_type, json, value);
}

static void clear_outcome(void *value)
{
    wire_clear(&report_outcome_type, value);
}

static const struct wire_type outcome_if_any = {sizeof(struct report_outcome),
                                                .encode = encode_outcome, .decode = decode_outcome,
                                                .clear = clear_outcome};

#define WIRE_OWNER struct report
WIRE_TYPE(report_type, WIRE(schema), WIRE(verdict, .names = report_verdict_names),
          WIRE(bootstrap, .names = routes, KEEP), WIRE(world_size, KEEP), WIRE(version),
          WIRE(job, KEEP), WIRE(step, KEEP), WIRE(partition), WIRE(time), WIRE(seconds, KEEP),
          WIRE(uid, .unset = -1), WIRE(partly_checked), WIRE(restart), WIRE(spares_used),
          WIRE_NESTED_ARRAY(checks, check_count, check_type, KEEP),
          WIRE_NESTED(findings, findings_type),
          WIRE_NESTED_ARRAY(nodes, node_count, node_type, KEEP),
          WIRE_NESTED_ARRAY(ranks, rank_count, rank_type, KEEP),
          WIRE_NESTED(software, report_software_type), WIRE(gpus_checked),
          WIRE(nccl_id_via, .names = id_routes), WIRE(reused_step),
          WIRE_NESTED(outcome, outcome_if_any));
#undef WIRE_OWNER

void report_time(char text[32], double ago)
{
    struct timespec now;
    struct tm fields;
    clock_gettime(CLOCK_REALTIME, &now);
    time_t then = (time_t)((double)now.tv_sec + (double)now.tv_nsec / 1e9 - ago);
    strftime(text, 32, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&then, &fields));
}

void report_stamp(struct report *report)
{
    const struct findings *findings = &report->findings;
    report->schema = REPORT_SCHEMA;
    report->version = PACKAGE_VERSION;
    report->verdict = VERDICT_PASS;
    if (findings_errors(findings, 0))
        report->verdict = VERDICT_FAIL;
    else if (findings->count)
        report->verdict = VERDICT_WARN;
    report->outcome = NO_OUTCOME;
    report_time(report->time, 0);
}

static int write_and_close(int fd, const char *text)
{
    if (fd < 0)
        return errno;
    errno = EIO; /* if a write takes nothing, and does not say why */
    bool written = text_write_fd(fd, text, strlen(text));
    return close(fd) == 0 && written ? 0 : errno;
}

/* One change to the file: a new text, or an addition to its outcome. */
struct change {
    const char *path;
    char *draft, *text;
    const char *job, *step;
    const struct report_outcome *outcome;
};

static bool is_special(const char *path)
{
    struct stat existing;
    return stat(path, &existing) == 0 && !S_ISREG(existing.st_mode);
}

static int replace_file(struct change *change)
{
    if (is_special(change->path))
        return write_and_close(open(change->path, O_WRONLY | O_NOCTTY), change->text);
    int fd = open(change->draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
    int error = write_and_close(fd, change->text);
    if (!error && rename(change->draft, change->path) != 0)
        error = errno;
    if (error && fd >= 0)
        unlink(change->draft);
    return error;
}

/* A dead file system can hold a thread beyond SIGKILL, and with it all of its process's files. srun
 * waits for the step's stderr to close, so the writer is a process that has nothing else open. */
static int run_apart(int (*work)(struct change *), struct change *change)
{
    pid_t writer = fork();
    if (writer == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        process_close_from(0);
        _exit(work(change));
    }
    int status = 0;
    if (writer < 0)
        return work(change);
    if (process_wait(writer, WRITE_SECONDS, &status))
        return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    process_kill(writer, 1);
    return ETIMEDOUT;
}

static int apply(int (*work)(struct change *), struct change change)
{
    const char *slash = strrchr(change.path, '/');
    change.draft = must_format("%.*s.ddp-report-%08x", slash ? (int)(slash - change.path + 1) : 0,
                               change.path, randombytes_random());
    int error = run_apart(work, &change);
    free(change.draft);
    return error;
}

static bool is_stderr(const char *path)
{
    return strcmp(path, "/dev/stderr") == 0 || strcmp(path, "/dev/fd/2") == 0 ||
           strcmp(path, "/proc/self/fd/2") == 0;
}

/* A new string, or NULL. It consumes `json`. */
static char *format(json_t *json)
{
    char *body = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    char *text = body ? must_format("%s\n", body) : NULL;
    json_decref(json);
    free(body);
    return text;
}

int report_write(const char *path, const struct report *report)
{
    char *text = format(wire_encode(&report_type, report));
    int error = text ? 0 : ENOMEM;
    if (text && is_stderr(path))
        output_write(text);
    else if (text)
        error = apply(replace_file, (struct change){path, .text = text});
    free(text);
    return error;
}

static int set_outcome(struct change *change)
{
    json_t *report = is_special(change->path) ? NULL : json_load_file(change->path, 0, NULL);
    if (!json_object_get(report, "schema") || strcmp(json_text(report, "job"), change->job) != 0 ||
        strcmp(json_text(report, "step"), change->step) != 0) {
        json_decref(report);
        return ESRCH;
    }
    if (!change->outcome) {
        json_decref(report);
        return 0;
    }
    json_object_set_new(report, "outcome", wire_encode(&report_outcome_type, change->outcome));
    change->text = format(report);
    int error = change->text ? replace_file(change) : ENOMEM;
    free(change->text);
    return error;
}

int report_set_outcome(const char *path, const char *job, const char *step,
                       const struct report_outcome *outcome)
{
    struct change change = {path, .job = job, .step = step, .outcome = outcome};
    return is_stderr(path) ? ESRCH : apply(set_outcome, change);
}

/* report.c - the JSON file of --ddp-report. */
#include "findings/report.h"
#include "common/process.h"
#include "common/text.h"
#include "findings/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <signal.h>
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

#define WIRE_OWNER struct report
WIRE_TYPE(report_type, WIRE(schema), WIRE(verdict, .names = report_verdict_names),
          WIRE(bootstrap, .names = routes, KEEP), WIRE(world_size, KEEP), WIRE(version),
          WIRE(job, KEEP), WIRE(step, KEEP), WIRE(partition), WIRE(time), WIRE(seconds, KEEP),
          WIRE_NESTED_ARRAY(checks, check_count, check_type, KEEP),
          WIRE_NESTED(findings, findings_type),
          WIRE_NESTED_ARRAY(nodes, node_count, node_type, KEEP),
          WIRE_NESTED_ARRAY(ranks, rank_count, rank_type, KEEP),
          WIRE_NESTED(software, report_software_type), WIRE(gpus_checked),
          WIRE(nccl_id_via, .names = id_routes), WIRE(reused_step));
#undef WIRE_OWNER

void report_stamp(struct report *report)
{
    const struct findings *findings = &report->findings;
    struct tm fields;
    report->schema = REPORT_SCHEMA;
    report->version = PACKAGE_VERSION;
    report->verdict = findings_errors(findings, 0) ? VERDICT_FAIL
                      : findings->count            ? VERDICT_WARN
                                                   : VERDICT_PASS;
    strftime(report->time, sizeof(report->time), "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&(time_t){time(NULL)}, &fields));
}

char *report_path(const char *pattern, const char *job, const char *step)
{
    struct text path = {0};
    for (const char *at = pattern; *at; at++) {
        const char *value = at[0] != '%'   ? NULL
                            : at[1] == 'j' ? job
                            : at[1] == 's' ? step
                            : at[1] == '%' ? "%"
                                           : NULL;
        text_append(&path, value ? value : at, value ? strlen(value) : 1);
        at += value != NULL;
    }
    return text_take(&path);
}

static int write_and_close(int fd, const char *text)
{
    if (fd < 0)
        return errno;
    errno = EIO; /* if a write takes nothing, and does not say why */
    bool written = text_write_fd(fd, text, strlen(text));
    return close(fd) == 0 && written ? 0 : errno;
}

/* It allocates nothing, as it runs after a fork(). */
static int replace_file(const char *path, const char *draft, const char *text)
{
    struct stat existing;
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return write_and_close(open(path, O_WRONLY | O_NOCTTY), text);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
    int error = write_and_close(fd, text);
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error && fd >= 0)
        unlink(draft);
    return error;
}

/* A dead file system can hold a thread beyond SIGKILL, and with it all of its process's files. srun
 * waits for the step's stderr to close, so the writer is a process that has nothing else open. */
static int replace_file_apart(const char *path, const char *draft, const char *text)
{
    pid_t writer = fork();
    if (writer == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        process_close_from(0);
        _exit(replace_file(path, draft, text));
    }
    int status = 0;
    if (writer < 0)
        return replace_file(path, draft, text);
    if (process_wait(writer, WRITE_SECONDS, &status))
        return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    process_kill(writer, 1);
    return ETIMEDOUT;
}

static bool is_stderr(const char *path)
{
    return strcmp(path, "/dev/stderr") == 0 || strcmp(path, "/dev/fd/2") == 0 ||
           strcmp(path, "/proc/self/fd/2") == 0;
}

int report_write(const char *path, const struct report *report)
{
    json_t *json = wire_encode(&report_type, report);
    char *body = json_dumps(json, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    json_decref(json);
    if (!body)
        return ENOMEM;
    const char *slash = strrchr(path, '/');
    char *text = must_format("%s\n", body);
    char *draft = must_format("%.*s.ddp-report-%08x", slash ? (int)(slash - path + 1) : 0, path,
                              randombytes_random());
    int error = 0;
    if (is_stderr(path))
        output_write(text);
    else
        error = replace_file_apart(path, draft, text);
    free(draft);
    free(text);
    free(body);
    return error;
}

/* report.c - the JSON file of --ddp-report. */
#include "preflight/verdict/report.h"
#include "common/clock.h"
#include "wire/json.h"
#include "findings/print.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const char *report_level_name(enum check_level level)
{
    static const char *const names[LEVEL_COUNT] = {"roll_call", "host", "gpu", "peer", "nccl"};
    return names[level];
}

static json_t *describe_checks(const struct verdict *verdict)
{
    static const char *const statuses[] = {"skipped", "pass", "warn", "fail", "reused"};
    json_t *checks = json_array();
    for (enum check_level level = 0; level < LEVEL_COUNT; level++) {
        const struct check_result *check = &verdict->checks[level];
        json_t *entry =
            json_pack("{ss ss sf so}", "name", report_level_name(level), "status",
                      statuses[check->status], "seconds", check->seconds, "busbw_gbps",
                      check->busbw_gbps > 0 ? json_real(check->busbw_gbps) : json_null());
        if (check->pair_gbps > 0)
            json_object_set_new(entry, "pair_gbps", json_real(check->pair_gbps));
        if (*check->reason || check->status == CHECK_SKIPPED)
            json_object_set_new(
                entry, "reason",
                json_of_text(*check->reason ? check->reason : "the check ended before this level"));
        json_array_append_new(checks, entry);
    }
    return checks;
}

json_t *report_build(const struct task *task, const struct verdict *verdict)
{
    const struct request *request = &task->request;
    const struct findings *findings = &verdict->findings;
    const char *word = findings_errors(findings, 0) ? "fail" : findings->count ? "warn" : "pass";
    char when[32];
    struct tm fields;
    strftime(when, sizeof(when), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&(time_t){time(NULL)}, &fields));

    json_t *report =
        json_pack("{si ss ss sI ss so so ss sf so so s[] s[]}", "schema", REPORT_SCHEMA, "verdict",
                  word, "bootstrap", verdict->by_pmix ? "pmix" : "direct", "world_size",
                  (json_int_t)request->world_size, "version", PACKAGE_VERSION, "job",
                  json_of_text(request->job), "step", json_of_text(request->step), "time", when,
                  "seconds", clock_awake() - task->started, "checks", describe_checks(verdict),
                  "findings", findings_to_json(findings), "nodes", "ranks");
    const char *partition = task_env(task, "SLURM_JOB_PARTITION");
    if (partition)
        json_object_set_new(report, "partition", json_of_text(partition));
    json_object_update(report, verdict->details);
    return report;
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

static int write_and_close(int fd, const json_t *report)
{
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return errno;
    errno = 0;
    bool written = json_dumpf(report, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0 &&
                   fputc('\n', file) != EOF;
    written &= fclose(file) == 0;
    return written ? 0 : errno ? errno : EIO;
}

int report_write(const char *path, const json_t *report)
{
    /* These are written to, not replaced; standard error may lead to a plain file. */
    struct stat existing;
    if (strcmp(path, "/dev/stderr") == 0)
        return write_and_close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), report);
    if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
        return write_and_close(open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY), report);

    const char *slash = strrchr(path, '/');
    char *draft = must_format("%.*s.ddp-report-%08x", slash ? (int)(slash - path + 1) : 0, path,
                              randombytes_random());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int error = write_and_close(fd, report);
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error && fd >= 0)
        unlink(draft);
    free(draft);
    return error;
}

void report_save(const struct task *task, const struct verdict *verdict)
{
    const struct request *request = &task->request;
    const char *pattern = request->options.text[OPTION_REPORT];
    if (!*pattern)
        return;
    char *path = report_path(pattern, request->job, request->step);
    json_t *report = report_build(task, verdict);
    int error = report_write(path, report);
    if (error)
        print_line("warning: the report could not be written to %s on %s: %s", path,
                   request->node_name, strerror(error));
    json_decref(report);
    free(path);
}

/* system_log.c - findings against a node, as lines of JSON in the system log. */
#include "common/findings/system_log.h"

#include "common/base/worker.h"
#include "common/findings/report.h"

#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#define LOG_SECONDS 0.2

enum { MOST_LINES = 32 }; /* at once */

#define WIRE_OWNER struct logged_finding
WIRE_TYPE(logged_finding_type, WIRE(spank_ddp), WIRE(time), WIRE(node), WIRE(job), WIRE(step),
          WIRE(uid, .if_default = WIRE_KEEP), WIRE_NESTED(findings, findings_type));
#undef WIRE_OWNER

static void write_lines(void *data)
{
    struct strlist *lines = data;
    openlog(PACKAGE, 0, LOG_USER);
    for (size_t i = 0; i < lines->count; i++)
        syslog(LOG_WARNING, "%s", lines->items[i]);
    strlist_clear(lines);
}

size_t system_log_findings(const struct findings *findings, const char *node, const char *job,
                           const char *step)
{
    struct strlist lines = {0};
    struct logged_finding entry = {REPORT_SCHEMA, "", node, job, step, .uid = getuid()};
    for (size_t i = 0; i < findings->count && lines.count < MOST_LINES; i++) {
        if (!strlist_has(&findings->items[i]->exclude, node))
            continue;
        report_time(entry.time, 0);
        entry.findings = (struct findings){&findings->items[i], 1};
        json_t *json = wire_encode(&logged_finding_type, &entry);
        char *line = json_dumps(json, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (line)
            strlist_add(&lines, line);
        free(line);
        json_decref(json);
    }
    if (lines.count > 0)
        worker_await(worker_start(write_lines, &lines, sizeof(lines)), LOG_SECONDS, NULL, NULL);
    return lines.count;
}

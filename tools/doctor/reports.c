/* reports.c - ddp-doctor report: read many reports, and show which nodes keep being blamed. */
#include "tools/doctor/command.h"

#include "common/base/text.h"
#include "common/wire/json.h"
#include "tools/doctor/prometheus.h"
#include "tools/doctor/report_input.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COLUMNS = 10, MOST_UNITS = 500000 };

enum form { FORM_TEXT, FORM_JSON = 'j', FORM_PROMETHEUS = 'p' };

static const char usage[] =
    "Usage: ddp-doctor report [OPTION]... FILE|FOLDER...\n\n"
    "Sums up reports, and our lines in the system log, by node. First come the nodes that several\n"
    "users' jobs have blamed, and among those the ones that the largest share of their jobs has.\n"
    "Suggests a value for min_busbw, if healthy steps have timed pairs of nodes.\n"
    "A file may hold several, one after another or as an array; - is standard input.\n\n"
    "  --since TIME  leave out all from before 7d, 12h or 30m ago, or before a time in UTC,\n"
    "                such as 2026-12-25 or 2026-12-25T17:00:00Z\n"
    "  --json        print JSON, with the healthy nodes too\n"
    "  --prometheus  print metrics, for node_exporter's textfile collector\n\n"
    "Exit status: 0; or 1 if a file could not be counted, though the others were.\n";

static bool parse_since(const char *text, char since[32])
{
    static const char *const forms[] = {"%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"};
    static const char units[] = "smhd";
    static const double seconds[] = {1, 60, 3600, 86400};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct tm fields = {0};
        const char *rest = strptime(text, forms[i], &fields);
        if (rest && !*rest && fields.tm_year >= 70)
            return strftime(since, 32, forms[1], &fields) > 0;
    }
    char *unit;
    long count = strtol(text, &unit, 10);
    if (unit == text || count < 0 || count > MOST_UNITS || !*unit || unit[1] ||
        !strchr(units, *unit))
        return false;
    report_time(since, (double)count * seconds[strchr(units, *unit) - units]);
    return true;
}

static void list_counts(json_t *counts, const char *label, struct strlist *parts)
{
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        strlist_addf(parts, "%s%s (%lld)", label, json_object_iter_key(at),
                     json_integer_value(json_object_iter_value(at)));
}

static void add_row(const json_t *node, struct strlist *cells)
{
    static const char *const counts[] = {"blaming_users", "blamed", "warned",
                                         "named",         "logged", "reports"};
    strlist_add(cells, json_text(node, "name"));
    strlist_addf(cells, "%d/%d", json_int(node, "blaming_jobs", 0), json_int(node, "jobs", 0));
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        strlist_addf(cells, "%d", json_int(node, counts[i], 0));
    strlist_addf(cells, "%.10s", *json_text(node, "last") ? json_text(node, "last") : "-");

    struct strlist parts = {0};
    list_counts(json_object_get(node, "kinds"), "", &parts);
    list_counts(json_object_get(node, "gpus"), "GPU ", &parts);
    char *findings = strlist_join(&parts, ", ");
    strlist_add(cells, findings);
    free(findings);
    strlist_clear(&parts);
}

static void print_outcomes(const json_t *outcomes)
{
    int succeeded = json_int(outcomes, "succeeded", 0), failed = json_int(outcomes, "failed", 0);
    int with_findings = json_int(outcomes, "with_findings", 0);
    if (succeeded || failed || with_findings)
        printf("after the start: %d succeeded, %d failed; %d had findings\n", succeeded, failed,
               with_findings);
}

static void print_summary(const json_t *summary)
{
    const json_t *nodes = json_object_get(summary, "nodes");
    const json_t *verdicts = json_object_get(summary, "verdicts");
    struct strlist cells = {0};
    size_t clean = 0;
    strlist_split(&cells, "NODE JOBS USERS BLAMED WARNED NAMED LOGGED REPORTS LAST FINDINGS", " ");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (json_object_size(json_object_get(node, "kinds")) > 0)
            add_row(node, &cells);
        else
            clean++;
    }
    if (cells.count > COLUMNS) {
        doctor_print_table(&cells, COLUMNS);
        putchar('\n');
    }
    int reports = json_int(summary, "reports", 0);
    printf("%d report%s: %d pass, %d warn, %d fail; %zu node%s without findings\n", reports,
           text_plural(reports), json_int(verdicts, "pass", 0), json_int(verdicts, "warn", 0),
           json_int(verdicts, "fail", 0), clean, text_plural((long)clean));
    print_outcomes(json_object_get(summary, "outcomes"));
    strlist_clear(&cells);
}

static int sum_up(char *const *paths, enum form form, const char *since)
{
    struct tally *tally = tally_create(since);
    json_t *errors = json_array();
    for (; *paths; paths++)
        report_input_read(tally, *paths, errors);
    int status = json_array_size(errors) ? EXIT_FAILURE : 0;
    json_t *summary = tally_summary(tally);
    json_object_set_new(summary, "errors", errors);
    if (form == FORM_JSON) {
        doctor_print_json(json_incref(summary));
    } else if (form == FORM_PROMETHEUS) {
        prometheus_print(summary);
    } else {
        print_summary(summary);
        floors_print(tally_floors(tally));
    }
    json_decref(summary);
    tally_destroy(tally);
    return status;
}

int doctor_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"json", no_argument, NULL, FORM_JSON},
        {"prometheus", no_argument, NULL, FORM_PROMETHEUS},
        {"since", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    enum form form = FORM_TEXT;
    char since[32] = "";
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == 's' && !parse_since(optarg, since))
            return doctor_refuse(
                "--since takes 7d, 12h, 30m, 2026-12-25 or 2026-12-25T17:00:00Z, not '%s'", optarg);
        if (option == 's')
            continue;
        if (option != FORM_JSON && option != FORM_PROMETHEUS)
            return doctor_refuse_option(option, argv);
        if (form != FORM_TEXT && form != (enum form)option)
            return doctor_refuse("give --json or --prometheus, not both");
        form = (enum form)option;
    }
    if (optind == argc)
        return doctor_refuse("name the reports to sum up; see ddp-doctor report --help");
    return sum_up(argv + optind, form, since);
}

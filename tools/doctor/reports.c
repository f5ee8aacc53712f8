/* reports.c - ddp-doctor report: read many reports, and show which nodes keep being blamed. */
#include "tools/doctor/command.h"

#include "common/base/text.h"
#include "common/wire/json.h"
#include "tools/doctor/prometheus.h"
#include "tools/doctor/tally.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { MOST_BYTES = 256 << 20, COLUMNS = 7 };

enum form { FORM_TEXT, FORM_JSON = 'j', FORM_PROMETHEUS = 'p' };

static const char usage[] =
    "Usage: ddp-doctor report [--json | --prometheus] FILE...\n\n"
    "Sums up reports of --ddp-report and of ddp-doctor node --json by node, the worst first.\n"
    "Suggests a value for min_busbw, if healthy steps have timed pairs of nodes.\n"
    "A file may hold several, one after another or as an array; - is standard input.\n\n"
    "  --json        print JSON, with the healthy nodes too\n"
    "  --prometheus  print metrics, for node_exporter's textfile collector\n\n"
    "Exit status: 0; or 1 if a file could not be counted, though the others were.\n";

/* Returns NULL, or as a new string what stopped the counting. */
static char *count_documents(struct tally *tally, const char *text, size_t length)
{
    const char *at = text, *end = text + length, *refusal = NULL;
    size_t count = 0;
    while (!refusal) {
        at += strspn(at, " \t\r\n");
        if (text_after(at, BYTE_ORDER_MARK)) {
            at += strlen(BYTE_ORDER_MARK);
            continue;
        }
        if (at == end)
            return count ? NULL : must_strdup("it holds no report");
        json_error_t error;
        json_t *document = json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &error);
        if (!document) {
            for (const char *before = text; before < at; before++)
                error.line += *before == '\n';
            return must_format("not JSON at line %d: %s", error.line, error.text);
        }
        size_t reports = json_is_array(document) ? json_array_size(document) : 1;
        for (size_t i = 0; i < reports && !refusal; i++, count++)
            refusal =
                tally_add(tally, json_is_array(document) ? json_array_get(document, i) : document);
        json_decref(document);
        at += error.position;
    }
    return count > 1 ? must_format("entry %zu: %s", count, refusal) : must_strdup(refusal);
}

static char *count_file(struct tally *tally, const char *path)
{
    struct text bytes = {0};
    int error = doctor_read_file(strcmp(path, "-") == 0 ? NULL : path, MOST_BYTES, &bytes);
    char *trouble;
    if (error)
        trouble = must_strdup(strerror(error));
    else if (text_after(bytes.data, "\x1f\x8b"))
        trouble = must_strdup("it is compressed: use zcat FILE... | ddp-doctor report -");
    else if (memchr(bytes.data, '\0', bytes.length))
        trouble = must_strdup("not UTF-8 text; if it is UTF-16, convert it with iconv");
    else
        trouble = count_documents(tally, bytes.data, bytes.length);
    free(bytes.data);
    return trouble;
}

static void list_counts(json_t *counts, const char *label, struct strlist *parts)
{
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at))
        strlist_addf(parts, "%s%s (%lld)", label, json_object_iter_key(at),
                     json_integer_value(json_object_iter_value(at)));
}

static void add_row(const json_t *node, struct strlist *cells)
{
    static const char *const counts[] = {"blamed", "warned", "named", "reports"};
    strlist_add(cells, json_text(node, "name"));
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
    strlist_split(&cells, "NODE BLAMED WARNED NAMED REPORTS LAST FINDINGS", " ");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (json_int(node, "blamed", 0) || json_int(node, "warned", 0) ||
            json_int(node, "named", 0))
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

static int sum_up(char *const *paths, enum form form)
{
    struct tally *tally = tally_create();
    json_t *errors = json_array();
    for (; *paths; paths++) {
        char *trouble = count_file(tally, *paths);
        if (!trouble)
            continue;
        doctor_refuse("%s: %s", *paths, trouble);
        json_array_append_new(errors, json_pack("{so so}", "file", json_of_text(*paths), "message",
                                                json_of_text(trouble)));
        free(trouble);
    }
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
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    enum form form = FORM_TEXT;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option != FORM_JSON && option != FORM_PROMETHEUS)
            return doctor_refuse_option(option, argv);
        if (form != FORM_TEXT && form != (enum form)option)
            return doctor_refuse("give --json or --prometheus, not both");
        form = (enum form)option;
    }
    if (optind == argc)
        return doctor_refuse("name the reports to sum up; see ddp-doctor report --help");
    return sum_up(argv + optind, form);
}

/* prometheus.c - the summary of reports, in the text format of node_exporter's textfile collector.
 *
 * All are gauges: they count the reports that were given, and fall when old ones are deleted. */
#include "common/wire/json.h"
#include "tools/doctor/prometheus.h"

#include <stdio.h>
#include <time.h>

static const struct node_metric {
    const char *name, *member;
    const char *label; /* for the keys of a member that is an object; or NULL */
    const char *help;
} node_metrics[] = {
    {"ddp_node_reports", "reports", NULL, "Reports of steps that the node took part in."},
    {"ddp_node_blamed_reports", "blamed", NULL, "Reports that blame the node for an error."},
    {"ddp_node_warned_reports", "warned", NULL, "Reports that blame the node for a warning."},
    {"ddp_node_named_reports", "named", NULL, "Reports with a finding that involves the node."},
    {"ddp_node_logged_findings", "logged", NULL, "Findings against the node in the system log."},
    {"ddp_node_jobs", "jobs", NULL, "Jobs that ran on the node."},
    {"ddp_node_blaming_jobs", "blaming_jobs", NULL, "Jobs that blame the node."},
    {"ddp_node_blaming_users", "blaming_users", NULL, "Users whose jobs blame the node."},
    {"ddp_node_finding_reports", "kinds", "kind", "Reports with that kind of finding on the node."},
    {"ddp_gpu_finding_reports", "gpus", "pci", "Reports with a finding about that GPU."},
};

static void print_heading(const char *name, const char *help)
{
    printf("# HELP %s %s\n# TYPE %s gauge\n", name, help, name);
}

/* The summary's text is printable UTF-8, so only these two need a backslash. */
static void print_label(char before, const char *label, const char *value)
{
    printf("%c%s=\"", before, label);
    for (; *value; value++)
        printf(*value == '"' || *value == '\\' ? "\\%c" : "%c", *value);
    putchar('"');
}

static void print_counts(const char *name, const char *node, const char *label, json_t *counts)
{
    for (void *at = json_object_iter(counts); at; at = json_object_iter_next(counts, at)) {
        fputs(name, stdout);
        if (node)
            print_label('{', "node", node);
        print_label(node ? ',' : '{', label, json_object_iter_key(at));
        printf("} %.12g\n", json_number_value(json_object_iter_value(at)));
    }
}

static void print_node_metric(const struct node_metric *metric, const json_t *nodes)
{
    print_heading(metric->name, metric->help);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (metric->label) {
            print_counts(metric->name, json_text(node, "name"), metric->label,
                         json_object_get(node, metric->member));
        } else {
            fputs(metric->name, stdout);
            print_label('{', "node", json_text(node, "name"));
            printf("} %d\n", json_int(node, metric->member, 0));
        }
    }
}

static double last_finding(const json_t *node)
{
    struct tm fields = {0};
    return strptime(json_text(node, "last"), "%Y-%m-%dT%H:%M:%SZ", &fields)
               ? (double)timegm(&fields)
               : 0;
}

static double bandwidth(const json_t *node)
{
    return 1e9 * json_number_value(json_object_get(node, "host_gbps"));
}

/* Only for the nodes that have a value. */
static void print_measure(const char *name, const char *help, double (*value)(const json_t *node),
                          const json_t *nodes)
{
    print_heading(name, help);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        if (value(node) <= 0)
            continue;
        fputs(name, stdout);
        print_label('{', "node", json_text(node, "name"));
        printf("} %.12g\n", value(node));
    }
}

static void print_total(const char *name, const char *help, const json_t *summary, const char *key)
{
    print_heading(name, help);
    printf("%s %d\n", name, json_int(summary, key, 0));
}

void prometheus_print(const json_t *summary)
{
    print_heading("ddp_reports", "Reports, by the verdict of the check before the start.");
    print_counts("ddp_reports", NULL, "verdict", json_object_get(summary, "verdicts"));
    print_heading("ddp_outcome_reports", "Reports that tell what came after the start.");
    print_counts("ddp_outcome_reports", NULL, "outcome", json_object_get(summary, "outcomes"));
    print_heading("ddp_unreadable_files", "Files that could not be counted.");
    printf("ddp_unreadable_files %zu\n", json_array_size(json_object_get(summary, "errors")));
    print_total("ddp_partly_checked_reports", "Reports of steps that passed with a level left out.",
                summary, "partly_checked");
    print_total("ddp_restarts", "Reports of steps that were started again.", summary, "restarts");
    print_total("ddp_spares_used", "Nodes that jobs with spares have dropped.", summary,
                "spares_used");
    print_heading("ddp_check_duration_seconds", "How long the check took.");
    print_counts("ddp_check_duration_seconds", NULL, "statistic",
                 json_object_get(summary, "check_seconds"));

    const json_t *nodes = json_object_get(summary, "nodes");
    for (size_t i = 0; i < COUNT_OF(node_metrics); i++)
        print_node_metric(&node_metrics[i], nodes);
    print_measure("ddp_node_last_finding_timestamp_seconds", "When the node last had a finding.",
                  last_finding, nodes);
    print_measure("ddp_node_bandwidth_bytes_per_second", "Its host network's latest rate.",
                  bandwidth, nodes);
}

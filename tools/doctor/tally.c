/* tally.c - sum up reports by node. */
#include "tools/doctor/tally.h"

#include "common/base/text.h"
#include "common/wire/json.h"

#include <stdlib.h>
#include <string.h>

struct tally {
    json_t *verdicts; /* counts, by verdict */
    json_t *outcomes; /* counts, by what came after the start */
    json_t *nodes;    /* the summary's entries, by name */
    json_t *marks;    /* what the report at hand has been counted for */
    json_int_t reports;
    struct floors floors;
};

struct tally *tally_create(void)
{
    struct tally *tally = must_calloc(1, sizeof(*tally));
    tally->verdicts = json_pack("{si si si}", "pass", 0, "warn", 0, "fail", 0);
    tally->outcomes = json_pack("{si si si}", "succeeded", 0, "failed", 0, "with_findings", 0);
    tally->nodes = json_object();
    tally->marks = json_object();
    return tally;
}

void tally_destroy(struct tally *tally)
{
    if (!tally)
        return;
    json_decref(tally->verdicts);
    json_decref(tally->outcomes);
    json_decref(tally->nodes);
    json_decref(tally->marks);
    floors_clear(&tally->floors);
    free(tally);
}

static void increment(json_t *counts, const char *key)
{
    json_object_set_new(counts, key, json_integer(json_int(counts, key, 0) + 1LL));
}

/* Counts `key` among the node's members, or in its `group` if that is not "", once a report. */
static void count_once(struct tally *tally, json_t *node, const char *group, const char *key)
{
    char *printable = text_make_printable(must_strdup(key));
    char *mark = must_format("%s\n%s\n%s", json_text(node, "name"), group, printable);
    if (!json_object_get(tally->marks, mark)) {
        json_object_set_new(tally->marks, mark, json_true());
        increment(*group ? json_object_get(node, group) : node, printable);
    }
    free(mark);
    free(printable);
}

/* The node's entry, with the report at hand counted; NULL if `name` is no name. */
static json_t *see_node(struct tally *tally, const char *name)
{
    if (!*name)
        return NULL;
    char *key = text_make_printable(must_strdup(name));
    json_t *node = json_object_get(tally->nodes, key);
    if (!node) {
        node = json_pack("{ss si si si si s{} s{} sn}", "name", key, "reports", 0, "blamed", 0,
                         "warned", 0, "named", 0, "kinds", "gpus", "last");
        json_object_set_new(tally->nodes, key, node);
    }
    free(key);
    count_once(tally, node, "", "reports");
    return node;
}

static void count_for(struct tally *tally, const struct strlist *names, const char *column,
                      const struct finding *finding, const char *time)
{
    for (size_t i = 0; i < names->count; i++) {
        json_t *node = see_node(tally, names->items[i]);
        if (!node)
            continue;
        count_once(tally, node, "", column);
        count_once(tally, node, "kinds", finding->kind);
        if (strcmp(time, json_text(node, "last")) > 0)
            json_object_set_new(node, "last", json_of_text(time));
    }
}

/* Each is NODE:PCI_ADDRESS. */
static void count_gpus(struct tally *tally, const struct strlist *gpus)
{
    struct strlist list = {0};
    strlist_add_all(&list, gpus);
    for (size_t i = 0; i < list.count; i++) {
        char *address = text_make_printable(list.items[i]), *name = strsep(&address, ":");
        json_t *node = json_object_get(tally->nodes, name);
        if (node && address)
            count_once(tally, node, "gpus", address);
    }
    strlist_clear(&list);
}

static void count_finding(struct tally *tally, const struct finding *finding, const char *time)
{
    /* To exclude one end of a bad link is a way around it, and says nothing against that end. */
    if (finding->exclude.count > 0 && finding->exclude.count >= finding->nodes.count)
        count_for(tally, &finding->exclude,
                  finding->severity == SEVERITY_WARNING ? "warned" : "blamed", finding, time);
    else
        count_for(tally, &finding->nodes, "named", finding, time);
    count_gpus(tally, &finding->gpus);
}

/* A step that was killed outright has a first failure at most, and no status. */
static void count_outcome(struct tally *tally, const struct report *report)
{
    const struct report_outcome *outcome = &report->outcome;
    if (outcome->status > 0 || (outcome->status < 0 && outcome->first_failure.rank >= 0))
        increment(tally->outcomes, "failed");
    else if (outcome->status == 0)
        increment(tally->outcomes, "succeeded");
    if (outcome->findings.count > 0)
        increment(tally->outcomes, "with_findings");
    for (size_t i = 0; i < outcome->findings.count; i++)
        count_finding(tally, outcome->findings.items[i], report->time);
}

static void count_report(struct tally *tally, const struct report *report)
{
    tally->reports++;
    increment(tally->verdicts, report_verdict_names[report->verdict]);
    json_object_clear(tally->marks);
    for (size_t i = 0; i < report->node_count; i++)
        see_node(tally, report->nodes[i].name);
    for (size_t i = 0; i < report->rank_count; i++)
        see_node(tally, report->ranks[i].node);
    for (size_t i = 0; i < report->findings.count; i++)
        count_finding(tally, report->findings.items[i], report->time);
    count_outcome(tally, report);
    floors_add(&tally->floors, report);
}

const char *tally_add(struct tally *tally, const json_t *json)
{
    struct report report;
    const char *refusal = NULL;
    wire_decode(&report_type, json, &report);
    if (report.schema > REPORT_SCHEMA && *json_text(json, "verdict"))
        refusal = "its schema is of a later release: use that release's ddp-doctor";
    else if (report.schema < 1 || report.verdict == VERDICT_UNKNOWN ||
             !json_is_array(json_object_get(json, "findings")))
        refusal = "not a report of spank-ddp, which has a schema, a verdict and findings";
    else
        count_report(tally, &report);
    wire_clear(&report_type, &report);
    return refusal;
}

const struct floors *tally_floors(const struct tally *tally)
{
    return &tally->floors;
}

static int worst_first(const void *left, const void *right)
{
    static const char *const columns[] = {"blamed", "warned", "named"};
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        int difference = json_int(b, columns[i], 0) - json_int(a, columns[i], 0);
        if (difference != 0)
            return difference;
    }
    return strverscmp(json_text(a, "name"), json_text(b, "name"));
}

json_t *tally_summary(const struct tally *tally)
{
    json_t **order = must_calloc(json_object_size(tally->nodes) + 1, sizeof(json_t *));
    size_t count = 0;
    for (void *at = json_object_iter(tally->nodes); at;
         at = json_object_iter_next(tally->nodes, at))
        order[count++] = json_object_iter_value(at);
    qsort(order, count, sizeof(json_t *), worst_first);
    json_t *nodes = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(nodes, order[i]);
    free(order);
    return json_pack("{sI sO sO so so*}", "reports", tally->reports, "verdicts", tally->verdicts,
                     "outcomes", tally->outcomes, "nodes", nodes, "floor",
                     floors_to_json(&tally->floors));
}

/* tally.c - sum up reports by node. */
#include "tools/doctor/tally.h"

#include "common/base/text.h"
#include "common/findings/system_log.h"
#include "common/wire/json.h"

#include <math.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A node that few jobs have run on is ranked as if this many more had, and found it well. */
enum { BENEFIT_OF_DOUBT = 5, MOST_NODES = 1 << 20 };

enum column { COLUMN_REPORTS, COLUMN_BLAMED, COLUMN_WARNED, COLUMN_NAMED, COLUMN_LOGGED, COLUMNS };

struct node {
    char *name;
    uint32_t number;
    long counts[COLUMNS];
    long counted[COLUMNS]; /* the entry for which each last was */
    long jobs, blaming_jobs;
    json_t *users, *kinds, *gpus; /* counts, by key */
    char last[32];                /* when it last had a finding */
    char measured[32];
    double host_gbps;
};

/* There may be very many, so each is kept small. */
struct job {
    long id;
    uint32_t spares, node_count;
    uint32_t *nodes; /* sorted; twice the number of each that it ran on, plus 1 if it blamed that */
};

struct tally {
    char since[32];
    void *nodes_by_name, *jobs; /* trees of tsearch() */
    struct node **nodes;
    size_t node_count;
    long verdicts[VERDICT_FAIL + 1], succeeded, failed, with_findings;
    long reports, logged, partly_checked, restarts, spares;
    double seconds, most_seconds;
    struct floors floors;

    /* The entry at hand. */
    long entry, user;
    struct job *job;
    const char *time;
    json_t *marks; /* the kinds and GPUs that it has been counted for */
};

struct tally *tally_create(const char *since)
{
    struct tally *tally = must_calloc(1, sizeof(*tally));
    snprintf(tally->since, sizeof(tally->since), "%s", since);
    tally->marks = json_object();
    return tally;
}

static void free_node(void *item)
{
    struct node *node = item;
    json_decref(node->users);
    json_decref(node->kinds);
    json_decref(node->gpus);
    free(node->name);
    free(node);
}

static void free_job(void *item)
{
    free(((struct job *)item)->nodes);
    free(item);
}

void tally_destroy(struct tally *tally)
{
    tdestroy(tally->nodes_by_name, free_node);
    tdestroy(tally->jobs, free_job);
    free(tally->nodes);
    json_decref(tally->marks);
    floors_clear(&tally->floors);
    free(tally);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct node *)left)->name, ((const struct node *)right)->name);
}

static int by_id(const void *left, const void *right)
{
    long a = ((const struct job *)left)->id, b = ((const struct job *)right)->id;
    return (a > b) - (a < b);
}

/* A check outside any job counts as a job of its own. */
static void begin_entry(struct tally *tally, const char *job, long user, const char *time)
{
    struct job wanted = {.id = -++tally->entry};
    text_to_long(job, 1, UINT32_MAX, &wanted.id);
    struct job **known = tfind(&wanted, &tally->jobs, by_id);
    tally->job = known ? *known : memcpy(must_calloc(1, sizeof(wanted)), &wanted, sizeof(wanted));
    tsearch(tally->job, &tally->jobs, by_id);
    tally->user = user;
    tally->time = time;
    json_object_clear(tally->marks);
}

/* NULL if `name` is no name. */
static struct node *find_node(struct tally *tally, const char *name)
{
    if (!*name || tally->node_count == MOST_NODES)
        return NULL;
    char *key = text_make_printable(must_strdup(name));
    struct node **known = tfind(&(struct node){.name = key}, &tally->nodes_by_name, by_name);
    if (known) {
        free(key);
        return *known;
    }
    struct node *node = must_calloc(1, sizeof(*node));
    *node = (struct node){key, (uint32_t)tally->node_count, .users = json_object(),
                          .kinds = json_object(), .gpus = json_object()};
    tsearch(node, &tally->nodes_by_name, by_name);
    tally->nodes = must_grow(tally->nodes, tally->node_count, sizeof(struct node *));
    return tally->nodes[tally->node_count++] = node;
}

/* The node's entry in the job's list, which it joins if need be. */
static uint32_t *place_in_job(struct job *job, struct node *node)
{
    size_t at = job->node_count;
    while (at > 0 && job->nodes[at - 1] / 2 > node->number)
        at--;
    if (at > 0 && job->nodes[at - 1] / 2 == node->number)
        return &job->nodes[at - 1];
    job->nodes = must_resize(job->nodes, job->node_count + 1, sizeof(*job->nodes));
    memmove(job->nodes + at + 1, job->nodes + at, (job->node_count++ - at) * sizeof(*job->nodes));
    job->nodes[at] = 2 * node->number;
    node->jobs++;
    return &job->nodes[at];
}

static void count_column(struct tally *tally, struct node *node, enum column column)
{
    place_in_job(tally->job, node);
    node->counts[column] += node->counted[column] != tally->entry;
    node->counted[column] = tally->entry;
}

/* Once for each entry. */
static void count_key(struct tally *tally, const struct node *node, json_t *counts, const char *key)
{
    char *printable = text_make_printable(must_strdup(key));
    char *mark = must_format("%u %p %s", node->number, (void *)counts, printable);
    if (!json_object_get(tally->marks, mark)) {
        json_object_set_new(tally->marks, mark, json_true());
        json_object_set_new(counts, printable, json_integer(json_int(counts, printable, 0) + 1LL));
    }
    free(mark);
    free(printable);
}

static void count_blame(struct tally *tally, struct node *node)
{
    char user[24];
    uint32_t *place = place_in_job(tally->job, node);
    node->blaming_jobs += *place % 2 == 0;
    *place |= 1;
    snprintf(user, sizeof(user), "%ld", tally->user);
    json_object_set_new(node->users, user, json_true());
}

/* To exclude one end of a bad link is a way around it, and says nothing against that end. */
static bool blames(const struct finding *finding)
{
    return finding->exclude.count > 0 && finding->exclude.count >= finding->nodes.count;
}

static void count_against(struct tally *tally, struct node *node, const struct finding *finding,
                          enum column column)
{
    count_column(tally, node, column);
    count_key(tally, node, node->kinds, finding->kind);
    if (blames(finding))
        count_blame(tally, node);
    if (strcmp(tally->time, node->last) > 0)
        snprintf(node->last, sizeof(node->last), "%s", tally->time);
    for (size_t i = 0; i < finding->gpus.count; i++) { /* each is NODE:PCI_ADDRESS */
        const char *address = text_after(finding->gpus.items[i], node->name);
        if (address && *address == ':')
            count_key(tally, node, node->gpus, address + 1);
    }
}

static void count_findings(struct tally *tally, const struct findings *findings)
{
    for (size_t f = 0; f < findings->count; f++) {
        const struct finding *finding = findings->items[f];
        const struct strlist *names = blames(finding) ? &finding->exclude : &finding->nodes;
        enum column column = finding->severity == SEVERITY_WARNING ? COLUMN_WARNED : COLUMN_BLAMED;
        for (size_t i = 0; i < names->count; i++) {
            struct node *node = find_node(tally, names->items[i]);
            if (!node)
                continue;
            count_column(tally, node, COLUMN_REPORTS);
            count_against(tally, node, finding, blames(finding) ? column : COLUMN_NAMED);
        }
    }
}

static void count_nodes(struct tally *tally, const struct report *report)
{
    for (const struct report_node *seen = report->nodes; seen < report->nodes + report->node_count;
         seen++) {
        struct node *node = find_node(tally, seen->name);
        if (node)
            count_column(tally, node, COLUMN_REPORTS);
        if (node && seen->host_gbps > 0 && strcmp(report->time, node->measured) >= 0) {
            node->host_gbps = seen->host_gbps;
            snprintf(node->measured, sizeof(node->measured), "%s", report->time);
        }
    }
}

/* A step that was killed outright has a first failure at most, and no status. */
static void count_report(struct tally *tally, const struct report *report, long owner)
{
    const struct report_outcome *outcome = &report->outcome;
    const char *failed = outcome->first_failure.time;
    const char *latest = strcmp(failed, report->time) > 0 ? failed : report->time;
    if (strcmp(latest, tally->since) < 0)
        return;
    begin_entry(tally, report->job, report->uid >= 0 ? report->uid : owner, report->time);
    tally->reports++;
    tally->verdicts[report->verdict]++;
    tally->succeeded += outcome->status == 0;
    tally->failed +=
        outcome->status > 0 || (outcome->status < 0 && outcome->first_failure.rank >= 0);
    tally->with_findings += outcome->findings.count > 0;
    tally->partly_checked += report->partly_checked;
    tally->restarts += report->restart > 0;
    if (report->spares_used > tally->job->spares && report->spares_used < MOST_NODES) {
        tally->spares += report->spares_used - tally->job->spares;
        tally->job->spares = (uint32_t)report->spares_used;
    }
    double seconds = fmin(fmax(report->seconds, 0), 1e6);
    tally->seconds += seconds;
    tally->most_seconds = fmax(tally->most_seconds, seconds);

    count_nodes(tally, report);
    count_findings(tally, &report->findings);
    tally->time = latest;
    count_findings(tally, &outcome->findings);
    floors_add(&tally->floors, report);
}

#define LATER_SCHEMA "its schema is of a later release: use that release's ddp-doctor"

static const char *add_logged(struct tally *tally, const json_t *json)
{
    struct logged_finding logged;
    wire_decode(&logged_finding_type, json, &logged);
    bool is_later = logged.spank_ddp > REPORT_SCHEMA;
    bool counts = !is_later && logged.findings.count && strcmp(logged.time, tally->since) >= 0;
    struct node *node = counts ? find_node(tally, logged.node) : NULL;
    if (node) {
        begin_entry(tally, logged.job, logged.uid, logged.time);
        tally->logged++;
        count_against(tally, node, logged.findings.items[0], COLUMN_LOGGED);
    }
    wire_clear(&logged_finding_type, &logged);
    return is_later ? LATER_SCHEMA : NULL;
}

const char *tally_add(struct tally *tally, const json_t *json, long owner)
{
    if (json_object_get(json, "spank_ddp"))
        return add_logged(tally, json);
    struct report report;
    const char *refusal = NULL;
    wire_decode(&report_type, json, &report);
    if (report.schema > REPORT_SCHEMA && *json_text(json, "verdict"))
        refusal = LATER_SCHEMA;
    else if (report.schema < 1 || report.verdict == VERDICT_UNKNOWN ||
             !json_is_array(json_object_get(json, "findings")))
        refusal = "not a report of spank-ddp, which has a schema, a verdict and findings";
    else
        count_report(tally, &report, owner);
    wire_clear(&report_type, &report);
    return refusal;
}

const struct floors *tally_floors(const struct tally *tally)
{
    return &tally->floors;
}

static double blaming_share(const struct node *node)
{
    return (double)node->blaming_jobs / (double)(node->jobs + BENEFIT_OF_DOUBT);
}

/* One user's findings may be forged, or come from that user's program. */
static int worst_first(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;
    int confirmed = (json_object_size(b->users) > 1) - (json_object_size(a->users) > 1);
    if (confirmed)
        return confirmed;
    if (blaming_share(a) != blaming_share(b))
        return blaming_share(a) < blaming_share(b) ? 1 : -1;
    for (enum column column = COLUMN_BLAMED; column < COLUMNS; column++)
        if (a->counts[column] != b->counts[column])
            return a->counts[column] < b->counts[column] ? 1 : -1;
    return strverscmp(a->name, b->name);
}

static json_t *describe_node(const struct node *node)
{
    static const char *const keys[COLUMNS] = {"reports", "blamed", "warned", "named", "logged"};
    json_t *json = json_pack("{ss sI sI sI}", "name", node->name, "jobs", (json_int_t)node->jobs,
                             "blaming_jobs", (json_int_t)node->blaming_jobs, "blaming_users",
                             (json_int_t)json_object_size(node->users));
    for (enum column column = 0; column < COLUMNS; column++)
        json_object_set_new(json, keys[column], json_integer(node->counts[column]));
    json_object_set(json, "kinds", node->kinds);
    json_object_set(json, "gpus", node->gpus);
    json_object_set_new(json, "last", *node->last ? json_of_text(node->last) : json_null());
    json_object_set_new(json, "host_gbps",
                        node->host_gbps > 0 ? json_real(node->host_gbps) : json_null());
    return json;
}

json_t *tally_summary(const struct tally *tally)
{
    json_t *nodes = json_array(), *summary = json_object();
    if (tally->node_count)
        qsort(tally->nodes, tally->node_count, sizeof(struct node *), worst_first);
    for (size_t i = 0; i < tally->node_count; i++)
        json_array_append_new(nodes, describe_node(tally->nodes[i]));

    const struct {
        const char *group, *key;
        long count;
    } counts[] = {
        {NULL, "reports", tally->reports},
        {NULL, "logged", tally->logged},
        {"verdicts", "pass", tally->verdicts[VERDICT_PASS]},
        {"verdicts", "warn", tally->verdicts[VERDICT_WARN]},
        {"verdicts", "fail", tally->verdicts[VERDICT_FAIL]},
        {"outcomes", "succeeded", tally->succeeded},
        {"outcomes", "failed", tally->failed},
        {"outcomes", "with_findings", tally->with_findings},
        {NULL, "partly_checked", tally->partly_checked},
        {NULL, "restarts", tally->restarts},
        {NULL, "spares_used", tally->spares},
    };
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i].group && !json_object_get(summary, counts[i].group))
            json_object_set_new(summary, counts[i].group, json_object());
        json_object_set_new(counts[i].group ? json_object_get(summary, counts[i].group) : summary,
                            counts[i].key, json_integer(counts[i].count));
    }
    double mean = tally->reports ? tally->seconds / (double)tally->reports : 0;
    json_object_set_new(summary, "check_seconds",
                        json_pack("{sf sf}", "mean", mean, "max", tally->most_seconds));
    json_object_set_new(summary, "nodes", nodes);
    json_object_set_new(summary, "floor", floors_to_json(&tally->floors));
    return summary;
}

/* wording.c - put what blame.c decided into words: what was seen, what the others did, the cure. */
#include "checks/diagnosis/links.h"
#include "checks/diagnosis/wording.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdlib.h>

enum { MOST_NAMES = 4 };

enum scope { SCOPE_NODE, SCOPE_GPU, SCOPE_LINK, SCOPE_NETWORK, SCOPE_COUNT };

static const struct {
    enum finding_id first;          /* of its rows in the catalogue */
    const char *one_does, *many_do; /* follows the culprit's name */
    const char *seen;               /* NULL where a rate says it */
} WORDS[SYMPTOM_COUNT] = {
    [SYMPTOM_UNREACHABLE] = {FINDING_NODE_UNREACHABLE, "is cut off", "are cut off",
                             "no message passes"},
    [SYMPTOM_STALLED] = {FINDING_NODE_MTU, "loses large packets", "lose large packets",
                         "small messages pass, but large ones do not arrive"},
    [SYMPTOM_CORRUPT] = {FINDING_NODE_CORRUPT, "corrupts data", "corrupt data",
                         "data arrives changed"},
    [SYMPTOM_BELOW_FLOOR] = {FINDING_NODE_BELOW_FLOOR, "is too slow", "are too slow", NULL},
    [SYMPTOM_SLOW] = {FINDING_NODE_SLOW, "is slow", "are slow", NULL},
};

_Static_assert(FINDING_NODE_SLOW + SCOPE_COUNT + SCOPE_NETWORK == FINDING_NETWORK_SLOW_NCCL,
               "the catalogue has a row for each scope, twice");

static const char *name_of(const struct bad_links *seen, int node)
{
    return seen->survey->nodes[node].name;
}

static void add_once(struct strlist *list, const char *item)
{
    if (!strlist_has(list, item))
        strlist_add(list, item);
}

static void add_gpu(const struct bad_links *seen, int node, int gpu, struct strlist *gpus)
{
    if (gpu < 0)
        return;
    char *label = must_format("%s:%s", name_of(seen, node), seen->survey->nodes[node].gpus[gpu]);
    add_once(gpus, label);
    free(label);
}

/* Adds the names of all nodes that the links touch, in the step's order. */
static void add_nodes(const struct survey *survey, const struct link_results *links,
                      struct strlist *names)
{
    bool *touched = must_calloc(survey->node_count, sizeof(*touched));
    for (size_t i = 0; i < links->count; i++)
        touched[links->items[i].from] = touched[links->items[i].to] = true;
    for (size_t node = 0; node < survey->node_count; node++)
        if (touched[node])
            strlist_add(names, survey->nodes[node].name);
    free(touched);
}

/* "a", "a and b", "a, b, c and 9 more". */
static void say_names(struct text *text, const struct strlist *names)
{
    size_t shown = names->count > MOST_NAMES ? MOST_NAMES - 1 : names->count;
    for (size_t i = 0; i < shown; i++) {
        const char *separator = i + 1 == names->count ? " and " : ", ";
        text_printf(text, "%s%s", i ? separator : "", names->items[i]);
    }
    if (shown < names->count)
        text_printf(text, " and %zu more", names->count - shown);
}

/* Follows the culprit's name: "is slow under NCCL: 0.09 GB/s". */
static void say_seen(struct text *text, const struct bad_links *seen, bool many)
{
    text_printf(text,
                " %s%s: ", many ? WORDS[seen->symptom].many_do : WORDS[seen->symptom].one_does,
                seen->survey->nccl ? " under NCCL" : "");
    if (WORDS[seen->symptom].seen) {
        text_printf(text, "%s", WORDS[seen->symptom].seen);
        return;
    }
    double *rates = must_calloc(seen->links->count, sizeof(*rates));
    for (size_t i = 0; i < seen->links->count; i++)
        rates[i] = seen->links->items[i].gbps;
    text_printf(text, "%.3g GB/s", links_middle(rates, seen->links->count));
    free(rates);
}

/* The link that shows the symptom best: one that has it, with a detail if any has. */
static const struct link_result *example(const struct bad_links *seen)
{
    enum link_status status = LINK_OK;
    if (seen->symptom == SYMPTOM_UNREACHABLE)
        status = LINK_UNREACHABLE;
    else if (seen->symptom == SYMPTOM_STALLED)
        status = LINK_STALLED;
    else if (seen->symptom == SYMPTOM_CORRUPT)
        status = LINK_CORRUPT;
    for (size_t i = 0; i < seen->links->count; i++)
        if (seen->links->items[i].status == status && seen->links->items[i].detail[0])
            return &seen->links->items[i];
    return seen->links->items;
}

static void say_detail(struct text *text, const struct link_result *link)
{
    if (link->detail[0])
        text_printf(text, " (%.*s)", (int)sizeof(link->detail), link->detail);
}

static void say_median(struct text *text, const struct bad_links *seen, enum link_path path)
{
    static const char *const among[PATH_COUNT] = {"", " across rails", " over NVLink"};
    const double *medians = seen->medians->gbps;
    text_printf(text, "%.3g GB/s%s", medians[path], among[path]);
    if (path == PATH_CROSSED && medians[PATH_NETWORK] > 0)
        text_printf(text, " and %.3g GB/s along them", medians[PATH_NETWORK]);
}

static void say_floor(struct text *text, const struct bad_links *seen,
                      const struct link_result *link)
{
    double share = link_floor_share(seen->survey, link);
    enum link_path path = link_path(seen->survey, link);
    text_printf(text, ", where the site's floor is %.3g GB/s and the median ",
                seen->survey->floor_gbps * share);
    say_median(text, seen, path);
    if (share < 1)
        text_printf(text, " (all for one pair of GPUs%s, which has 1/%.0f of min_busbw)",
                    path == PATH_CROSSED ? " across rails" : "", 1 / share);
}

/* Ends a message with what the evidence is held against. `others` may be NULL. */
static void say_contrast(struct text *text, const struct bad_links *seen, const char *others)
{
    const struct link_result *link = example(seen);
    say_detail(text, link);
    if (seen->symptom == SYMPTOM_BELOW_FLOOR) {
        say_floor(text, seen, link);
    } else if (seen->symptom == SYMPTOM_SLOW) {
        text_printf(text, ", where the median is ");
        say_median(text, seen, link_path(seen->survey, link));
    } else if (others) {
        text_printf(text, "; %s", others);
    }
    if (seen->symptom == SYMPTOM_UNREACHABLE && link_path(seen->survey, link) == PATH_CROSSED)
        text_printf(text, "; the two ends are on different rails, which not every network joins");
}

/* Consumes `message`. `where` ends the cure. */
static struct finding *add_finding(const struct bad_links *seen, enum scope scope,
                                   struct text *message, const char *where, struct findings *out)
{
    enum finding_id id =
        WORDS[seen->symptom].first + (seen->survey->nccl ? SCOPE_COUNT : 0) + scope;
    char *line = text_take(message);
    struct finding *finding = findings_raise(out, id, "%s", line);
    free(line);
    finding_complete_cure(finding, "%s", where);
    return finding;
}

void wording_node(const struct bad_links *seen, int node, bool some_gpus, struct findings *out)
{
    struct strlist peers = {0}, gpus = {0};
    bool sends = false, receives = false;
    for (size_t i = 0; i < seen->links->count; i++) {
        const struct link_result *link = &seen->links->items[i];
        bool outward = link->from == node;
        sends |= outward;
        receives |= !outward;
        add_once(&peers, name_of(seen, outward ? link->to : link->from));
        add_gpu(seen, node, outward ? link->from_gpu : link->to_gpu, &gpus);
    }

    struct text message = {0};
    if (some_gpus) {
        text_printf(&message, "GPU%s ", text_plural((long)gpus.count));
        say_names(&message, &gpus);
    } else {
        text_printf(&message, "%s", name_of(seen, node));
    }
    say_seen(&message, seen, some_gpus && gpus.count > 1);
    text_printf(&message, " %s ",
                sends && receives ? "on its links with"
                : sends           ? "when it sends to"
                                  : "when it receives from");
    say_names(&message, &peers);
    say_contrast(&message, seen,
                 some_gpus ? "the node's other GPUs pass the same test"
                           : "those nodes pass the same test with others");

    char *where = must_format("at %s", name_of(seen, node));
    struct finding *finding =
        add_finding(seen, some_gpus ? SCOPE_GPU : SCOPE_NODE, &message, where, out);
    finding_blame(finding, name_of(seen, node));
    finding->gpus = gpus;
    free(where);
    strlist_clear(&peers);
}

static void say_example(struct text *text, const struct bad_links *seen)
{
    const struct link_result *link = example(seen);
    text_printf(text, ", as from %s to %s", name_of(seen, link->from), name_of(seen, link->to));
}

void wording_nodes(const struct bad_links *seen, const struct strlist *names, struct findings *out)
{
    struct text message = {0};
    char *list = hostlist_compress(names);
    text_printf(&message, "%s", list);
    free(list);
    say_seen(&message, seen, names->count > 1);
    say_example(&message, seen);
    say_contrast(&message, seen, "their peers pass the same test with others");

    struct finding *finding = add_finding(seen, SCOPE_NODE, &message, "at those nodes", out);
    for (size_t i = 0; i < names->count; i++)
        finding_blame(finding, names->items[i]);
}

void wording_link(const struct bad_links *seen, int avoid, struct findings *out)
{
    const struct link_result *first = seen->links->items;
    struct node_pair pair = link_pair(first);
    struct strlist gpus = {0};
    bool both_ways = false;
    for (size_t i = 0; i < seen->links->count; i++) {
        const struct link_result *link = &seen->links->items[i];
        both_ways |= link->from != first->from;
        add_gpu(seen, link->from, link->from_gpu, &gpus);
        add_gpu(seen, link->to, link->to_gpu, &gpus);
    }
    bool ambiguous = seen->survey->node_count == 2 || !seen->good_links;

    struct text message = {0};
    text_printf(&message, "the link between %s and %s", name_of(seen, pair.a),
                name_of(seen, pair.b));
    say_seen(&message, seen, false);
    if (both_ways)
        text_printf(&message, " in either direction");
    else
        text_printf(&message, " from %s to %s", name_of(seen, first->from),
                    name_of(seen, first->to));
    if (gpus.count) {
        text_printf(&message, ", at GPUs ");
        say_names(&message, &gpus);
    }
    say_contrast(&message, seen, ambiguous ? NULL : "other links pass the same test");
    if (ambiguous)
        text_printf(&message, "; with two nodes it is ambiguous whether one of them or the path "
                              "between them is at fault");

    struct finding *finding =
        add_finding(seen, SCOPE_LINK, &message,
                    ambiguous ? "at both nodes; a run with a third node tells them apart"
                              : "between the two nodes",
                    out);
    add_nodes(seen->survey, seen->links, &finding->nodes);
    finding->gpus = gpus;
    if (!ambiguous)
        strlist_add(&finding->exclude, name_of(seen, avoid));
}

void wording_network(const struct bad_links *seen, struct findings *out)
{
    struct text message = {0};
    text_printf(&message, "the network");
    say_seen(&message, seen, false);
    if (seen->good_links)
        text_printf(&message, " on %zu of %zu tested links", seen->links->count,
                    seen->links->count + seen->good_links);
    else
        text_printf(&message, " on all %zu tested links", seen->links->count);
    say_example(&message, seen);
    say_contrast(&message, seen, NULL);
    text_printf(&message, "; no single node explains it");

    struct finding *finding =
        add_finding(seen, SCOPE_NETWORK, &message, "across the step's nodes", out);
    add_nodes(seen->survey, seen->links, &finding->nodes);
}

void wording_rails(const struct survey *survey, const struct rail_lags *lags, struct findings *out)
{
    const struct bad_links seen = {.survey = survey, .symptom = SYMPTOM_SLOW};
    struct strlist gpus = {0};
    for (size_t i = 0; i < lags->count; i++)
        add_gpu(&seen, lags->items[i].node, lags->items[i].gpu, &gpus);
    bool many = gpus.count > 1;

    struct text message = {0};
    text_printf(&message, "GPU%s ", text_plural((long)gpus.count));
    say_names(&message, &gpus);
    text_printf(&message,
                " %s slow under NCCL: %s%.3g GB/s at best, where the same rail reaches %.3g GB/s "
                "on other nodes; the node's other rails keep up",
                many ? "are" : "is", many ? "for the first, " : "", lags->items->gbps,
                lags->items->rail_gbps);

    struct finding *finding =
        add_finding(&seen, SCOPE_GPU, &message,
                    many ? "at those GPUs' adapters" : "at that GPU's adapter", out);
    for (size_t i = 0; i < lags->count; i++)
        if (i == 0 || lags->items[i].node != lags->items[i - 1].node)
            finding_blame(finding, name_of(&seen, lags->items[i].node));
    finding->gpus = gpus;
}

void wording_recovered(const struct survey *survey, const struct link_results *links,
                       struct findings *out)
{
    const struct link_result *link = links->items;
    struct text message = {0};
    text_printf(&message, "the link from %s to %s failed once", survey->nodes[link->from].name,
                survey->nodes[link->to].name);
    say_detail(&message, link);
    text_printf(&message, " and then worked");
    if (links->count > 1)
        text_printf(&message, ", as did %zu more", links->count - 1);

    char *line = text_take(&message);
    struct finding *finding = findings_raise(out, FINDING_LINK_RECOVERED, "%s", line);
    free(line);
    add_nodes(survey, links, &finding->nodes);
}

/* test_blame.c - who is blamed for which bad links, as a table. Every pair has been tested. */
#include "checks/diagnosis/blame.h"
#include "checks/diagnosis/links.h"
#include "common/base/text.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { ANY = -1, MOST_NODES = 128 };

/* What happens to the links that match. `gpu` counts from 1, and 0 is all of them. */
struct damage {
    int from, to;
    enum link_status status;
    double gbps;
    int gpu;
};

struct example {
    const char *name;
    struct {
        int nodes, gpus;
        double floor_gbps;
    } step;
    struct damage damages[5];
    const char *findings; /* "KIND NODES -EXCLUDED GPUS", joined by "; " */
    const char *words;    /* part of the first message */
};

/* clang-format off */
#define ONE_WAY(a, b, what) {.from = (a), .to = (b), what}
#define BOTH_WAYS(a, b, what) {.from = (a), .to = (b), what}, {.from = (b), .to = (a), what}
#define CUT .status = LINK_UNREACHABLE
#define STALLED .status = LINK_STALLED
#define CORRUPT .status = LINK_CORRUPT
#define RATE(rate) .status = LINK_OK, .gbps = (rate)
#define GPU(number, what) what, .gpu = (number)

static const struct example EXAMPLES[] = {
    {"healthy", {5, 0, 0}, {{0}}, "", NULL},
    {"half as fast is not slow", {5, 0, 0}, {BOTH_WAYS(1, ANY, RATE(5))}, "", NULL},
    {"node 0 is cut off", {5, 0, 0}, {BOTH_WAYS(0, ANY, CUT)},
     "node_unreachable n0 -n0", "n1, n2, n3 and n4 (port 28311"},
    {"three nodes are enough", {3, 0, 0}, {BOTH_WAYS(1, ANY, STALLED)},
     "node_mtu n1 -n1", "small messages pass"},
    {"a firewall inwards", {3, 0, 0}, {ONE_WAY(ANY, 2, CUT)},
     "node_unreachable n2 -n2", "when it receives from n0 and n1"},
    {"corruption outwards", {4, 0, 0}, {ONE_WAY(3, ANY, CORRUPT)},
     "node_corrupt n3 -n3", "when it sends to"},
    {"one slow node of three", {3, 0, 0}, {BOTH_WAYS(0, ANY, RATE(1))},
     "node_slow n0 -n0", "1 GB/s on its links with n1 and n2, where the median is 10 GB/s"},
    {"two slow nodes of five", {5, 0, 0}, {BOTH_WAYS(0, ANY, RATE(1)), BOTH_WAYS(3, ANY, RATE(1))},
     "node_slow n0 -n0; node_slow n3 -n3", NULL},
    {"two dead nodes of four", {4, 0, 0}, {BOTH_WAYS(0, ANY, CUT), BOTH_WAYS(2, ANY, CUT)},
     "node_unreachable n0 -n0; node_unreachable n2 -n2", "with n1 and n3"},
    {"a dead node and a slow one", {6, 0, 0}, {BOTH_WAYS(1, ANY, RATE(1)), BOTH_WAYS(4, ANY, CUT)},
     "node_unreachable n4 -n4; node_slow n1 -n1", NULL},
    {"a lone cut", {5, 0, 0}, {BOTH_WAYS(1, 3, CUT)},
     "link_unreachable n1,n3 -n3", "in either direction (port 28311"},
    {"a lone link one way", {3, 0, 0}, {ONE_WAY(2, 1, CORRUPT)},
     "link_corrupt n1,n2 -n2", "from n2 to n1"},
    {"a lone slow link", {4, 0, 0}, {BOTH_WAYS(1, 2, RATE(1))}, "link_slow n1,n2 -n2", NULL},
    {"a lone link at a quarter is let pass", {4, 0, 0}, {BOTH_WAYS(1, 2, RATE(2.5))}, "", NULL},
    {"a node at a quarter is not", {4, 0, 0}, {BOTH_WAYS(1, ANY, RATE(2.5))}, "node_slow n1 -n1", NULL},
    {"two cuts at a node that mostly works", {8, 0, 0}, {BOTH_WAYS(1, 3, CUT), BOTH_WAYS(1, 5, CUT)},
     "link_unreachable n1,n3 -n1; link_unreachable n1,n5 -n1", NULL},
    {"a node and an unrelated link", {6, 0, 0}, {BOTH_WAYS(5, ANY, CUT), BOTH_WAYS(1, 2, STALLED)},
     "node_unreachable n5 -n5; link_mtu n1,n2 -n2", NULL},
    {"of three nodes one stalls and one corrupts", {3, 0, 0},
     {BOTH_WAYS(2, ANY, CORRUPT), BOTH_WAYS(1, ANY, STALLED)},
     "node_mtu n1 -n1; link_corrupt n0,n2 -", NULL},
    {"a network that mostly corrupts", {3, 0, 0}, {ONE_WAY(ANY, ANY, CORRUPT), ONE_WAY(0, 1, STALLED)},
     "network_corrupt n0,n1,n2 -", NULL},
    {"two nodes are ambiguous", {2, 0, 0}, {BOTH_WAYS(0, 1, CUT)},
     "link_unreachable n0,n1 -", "ambiguous"},
    {"two nodes, slow one way", {2, 0, 0}, {ONE_WAY(0, 1, RATE(1))}, "link_slow n0,n1 -", "ambiguous"},
    {"equally slow is not slow", {4, 0, 0}, {ONE_WAY(ANY, ANY, RATE(0.1))}, "", NULL},
    {"but it is below the floor", {3, 0, 1}, {ONE_WAY(ANY, ANY, RATE(0.1))},
     "network_below_floor n0,n1,n2 -", "floor is 1 GB/s"},
    {"one node below the floor", {4, 0, 8}, {BOTH_WAYS(2, ANY, RATE(1))},
     "node_below_floor n2 -n2", NULL},
    {"everything fails", {100, 0, 0}, {ONE_WAY(ANY, ANY, CUT)},
     "network_unreachable 100 -", "all 9900 tested links"},
    {"a split into halves", {4, 0, 0},
     {ONE_WAY(ANY, ANY, CUT), BOTH_WAYS(0, 1, RATE(10)), BOTH_WAYS(2, 3, RATE(10))},
     "network_unreachable n0,n1,n2,n3 -", "8 of 12"},
    {"all nodes but one have a firewall", {20, 0, 0}, {ONE_WAY(ANY, ANY, CUT), ONE_WAY(ANY, 0, RATE(10))},
     "node_unreachable 19 -19", "n[1-19] are cut off"},
    {"one GPU", {3, 2, 0}, {{1, ANY, GPU(2, RATE(1))}, {ANY, 1, GPU(2, RATE(1))}},
     "gpu_link_slow n1 -n1 n1:b", "GPU n1:b is slow under NCCL"},
    {"all GPUs of a node", {3, 2, 0}, {BOTH_WAYS(1, ANY, RATE(1))},
     "node_slow n1 -n1 n1:a,n1:b", NULL},
    {"a pair of GPUs on two nodes", {2, 2, 0}, {{ANY, ANY, GPU(1, CORRUPT)}},
     "link_corrupt n0,n1 - n0:a,n1:a", "ambiguous"},
    {"one GPU is cut off", {3, 2, 0}, {{1, ANY, GPU(2, CUT)}}, "gpu_link_unreachable n1 -n1 n1:b", NULL},
    {"one GPU stalls", {3, 2, 0}, {{1, ANY, GPU(2, STALLED)}}, "gpu_link_mtu n1 -n1 n1:b", NULL},
    {"one GPU corrupts", {3, 2, 0}, {{1, ANY, GPU(2, CORRUPT)}}, "gpu_link_corrupt n1 -n1 n1:b", NULL},
    {"one GPU below the floor", {3, 2, 16}, {{1, ANY, GPU(2, RATE(7))}},
     "gpu_link_below_floor n1 -n1 n1:b", "floor is 8 GB/s and the median 10 GB/s (all for one pair of GPUs, which has 1/2 of min_busbw)"},
    {"a lone link below the floor", {4, 0, 8}, {BOTH_WAYS(1, 2, RATE(7))}, "link_below_floor n1,n2 -n2", NULL},
    {"everything stalls", {3, 0, 0}, {ONE_WAY(ANY, ANY, STALLED)}, "network_mtu n0,n1,n2 -", NULL},
    {"everything corrupts", {3, 0, 0}, {ONE_WAY(ANY, ANY, CORRUPT)}, "network_corrupt n0,n1,n2 -", NULL},
    {"four slow links of eight nodes", {8, 0, 0},
     {ONE_WAY(0, 1, RATE(1)), ONE_WAY(2, 3, RATE(1)), ONE_WAY(4, 5, RATE(1)), ONE_WAY(6, 7, RATE(1))},
     "network_slow n0,n1,n2,n3,n4,n5,n6,n7 -", "4 of 56"},
};
/* clang-format on */

static struct link_result result_of(const struct example *example, int from, int to, int gpu)
{
    struct link_result link = {from, to, gpu, gpu, LINK_OK, .gbps = 10};
    for (size_t i = 0; i < COUNT_OF(example->damages); i++) {
        const struct damage *damage = &example->damages[i];
        if (damage->status != LINK_UNMEASURED && (damage->from == ANY || damage->from == from) &&
            (damage->to == ANY || damage->to == to) && (!damage->gpu || damage->gpu == gpu + 1)) {
            link.status = damage->status;
            link.gbps = damage->gbps;
        }
    }
    if (link.status == LINK_UNREACHABLE)
        snprintf(link.detail, sizeof(link.detail), "port 28311: Connection timed out");
    return link;
}

/* A long list is given by its length. */
static void describe_list(struct text *text, const char *prefix, const struct strlist *list)
{
    char *joined = list->count > 8 ? must_format("%zu", list->count) : strlist_join(list, ",");
    text_printf(text, "%s%s", prefix, joined);
    free(joined);
}

static void blames_as_the_table_says(void **state)
{
    static const char *const gpus[] = {"a", "b"};
    const struct example *example = *state;
    char names[MOST_NODES][16];
    struct survey_node nodes[MOST_NODES];
    struct link_results links = {0};
    for (int from = 0; from < example->step.nodes; from++) {
        snprintf(names[from], sizeof(names[from]), "n%d", from);
        nodes[from] =
            (struct survey_node){names[from], gpus, .gpu_count = (size_t)example->step.gpus};
        for (int to = 0; to < example->step.nodes; to++) {
            for (int gpu = example->step.gpus ? 0 : -1; to != from && gpu < example->step.gpus;
                 gpu++) {
                struct link_result link = result_of(example, from, to, gpu);
                link_results_add(&links, &link);
            }
        }
    }
    struct survey survey = {.nodes = nodes,
                            .node_count = (size_t)example->step.nodes,
                            .nccl = example->step.gpus > 0,
                            .floor_gbps = example->step.floor_gbps,
                            .ways = (size_t)example->step.gpus};
    struct findings found = {0};
    struct link_medians medians = links_medians(&survey, &links);
    blame_links(&survey, &links, &medians, &found);

    struct text summary = {0};
    for (size_t i = 0; i < found.count; i++) {
        const struct finding *finding = found.items[i];
        text_printf(&summary, "%s%s", i ? "; " : "", finding->kind);
        describe_list(&summary, " ", &finding->nodes);
        describe_list(&summary, " -", &finding->exclude);
        if (finding->gpus.count)
            describe_list(&summary, " ", &finding->gpus);
        assert_non_null(finding->cure);
        assert_int_equal(finding->severity,
                         strstr(finding->kind, "_slow") ? SEVERITY_WARNING : SEVERITY_FAULT);
        if (i == 0 && example->words && !strstr(finding->message, example->words))
            fail_msg("no \"%s\" in: %s", example->words, finding->message);
    }
    char *actual = text_take(&summary);
    assert_string_equal(actual, example->findings);
    free(actual);
    free(links.items);
    findings_clear(&found);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(EXAMPLES)];
    for (size_t i = 0; i < COUNT_OF(EXAMPLES); i++)
        tests[i] = (struct CMUnitTest){.name = EXAMPLES[i].name,
                                       .test_func = blames_as_the_table_says,
                                       .initial_state = (void *)&EXAMPLES[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

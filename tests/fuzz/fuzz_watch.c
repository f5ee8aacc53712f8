/* fuzz_watch.c - what watchers say to each other, on its way through the judge. */
#include "agent/watch/judge.h"
#include "common/findings/report.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { NODES = 4 };

/* Once it has been encoded, nothing changes on the way through a struct. */
static void try_type(const struct wire_type *type, const json_t *json)
{
    void *value = must_calloc(1, type->size);
    wire_decode(type, json, value);
    json_t *once = wire_encode(type, value);
    wire_clear(type, value);
    wire_decode(type, once, value);
    json_t *twice = wire_encode(type, value);
    REQUIRE(json_equal(once, twice));
    json_decref(once);
    json_decref(twice);
    wire_clear(type, value);
    free(value);
}

/* A part that is no JSON stands for a lost connection. */
static void take_part(struct judge *judge, const char *part, double now)
{
    json_t *json = json_loads(part, 0, NULL);
    struct news news;
    if (json) {
        try_type(&news_type, json);
        try_type(&ruling_type, json);
        try_type(&watch_orders_type, json);
        try_type(&report_outcome_type, json);
        wire_decode(&news_type, json, &news);
        judge_hear(judge, &news, now);
    } else if (*part) {
        judge_lose(judge, part[0] - '0', NULL, part[1] == 's' ? NODE_SILENT : NODE_UNWATCHED,
                   WATCH_SILENT_SECONDS, now);
    }
    json_decref(json);
}

/* After a SIGKILL the judge asks who is still there. A watcher then answers, or is lost. */
static void answer_roll_call(struct judge *judge, double now)
{
    for (int n = 0; n < NODES; n++) {
        struct news news;
        if (judge->nodes[n].state != NODE_HEARD)
            continue;
        wire_copy(&news_type, &judge->nodes[n].news, &news);
        news.asked = true;
        judge_hear(judge, &news, now);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct judge judge = {"n0", NODES, NODES, .grace = 60};
    struct strlist parts = fuzz_words(data, size);
    double now = 0;
    judge_open(&judge, now);
    for (size_t i = 0; i < parts.count; i++) {
        take_part(&judge, parts.items[i], now);
        judge_decide(&judge, now += 0.75, false);
    }
    /* Whatever was said, a failure is named, and its grace comes to an end. */
    answer_roll_call(&judge, now);
    judge_decide(&judge, now + judge.grace, false);
    REQUIRE(judge.named == (judge.first.rank >= 0) && judge.over == judge.named);
    free(failure_describe(judge.first.status));
    REQUIRE(fuzz_prints_safely(&judge.findings) && findings_errors(&judge.findings, 0) == 0);
    judge_close(&judge);
    strlist_clear(&parts);
    return 0;
}

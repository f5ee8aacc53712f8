/* fuzz_watch.c - what agents and the supervisor say to each other, on its way through the core. */
#include "common/findings/report.h"
#include "supervisor/core.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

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
static void take_part(struct core *core, const char *part, double now)
{
    json_t *json = json_loads(part, 0, NULL);
    int node = part[0] - '0';
    if (json) {
        try_type(&agent_message_type, json);
        try_type(&node_status_type, json);
        try_type(&step_status_type, json);
        try_type(&step_evidence_type, json);
        struct node_status status;
        wire_decode(&node_status_type, json, &status);
        if (core_accepts(core, &status) && status.step.node_count < 100)
            core_advance(core, &(struct event){EVENT_NODE_STATUS, now, .status = &status});
        wire_clear(&node_status_type, &status);
    } else if (node >= 0 && node < core->step.node_count) {
        core_advance(core, &(struct event){EVENT_NODE_LOST, now, .node = node,
                                           .loss = part[1] == 's' ? NODE_SILENT : NODE_UNWATCHED,
                                           .quiet = WATCH_SILENT_SECONDS});
    }
    json_decref(json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct core core = core_create((struct core_settings){"login", .grace = 60, .ends_step = true});
    struct strlist parts = fuzz_words(data, size);
    double now = 0;
    for (size_t i = 0; i < parts.count; i++) {
        take_part(&core, parts.items[i], now);
        core_advance(&core, &(struct event){EVENT_TIME, .time = now += 0.75});
    }
    /* Whatever was said, a failure is named by the step's end. */
    core_advance(&core, &(struct event){EVENT_STEP_ENDED, .time = now});
    REQUIRE(!(core.done & ACTION_NAME_FAILURE) == (core.first.rank < 0));
    free(failure_describe(core.first.status));
    REQUIRE(fuzz_prints_safely(&core.findings) && findings_errors(&core.findings, 0) == 0);
    core_destroy(&core);
    strlist_clear(&parts);
    return 0;
}

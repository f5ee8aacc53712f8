/* exclusion.c - which nodes a user is told to leave out.
 *
 * A node is excluded on first-hand evidence against its hardware, or if most of the others have
 * passed the test that it failed. Otherwise the cause may be one that all nodes share, such as a
 * limit, a library or a variable, and the next nodes would do no better. A node that was lost, or
 * never came, has passed nothing. */
#include "common/base/text.h"
#include "common/findings/exclusion.h"

#include <stdlib.h>
#include <string.h>

#define NO_CONTRAST                                                                           \
    "too few other nodes passed this test, so none is excluded: look first at what they all " \
    "share (limits, libraries, variables)"

static bool is_absence(const struct finding *finding)
{
    return finding_is(finding, FINDING_LOST_TASK) || finding_is(finding, FINDING_MISSING_TASK);
}

/* How many nodes are absent, or suspected by a finding of that kind. */
static size_t count_not_passed(const struct findings *findings, const char *kind)
{
    struct strlist names = {0};
    for (size_t i = 0; i < findings->count; i++)
        if (strcmp(findings->items[i]->kind, kind) == 0 || is_absence(findings->items[i]))
            strlist_add_all(&names, &findings->items[i]->exclude);
    if (names.count)
        qsort(names.items, names.count, sizeof(*names.items), strlist_compare);
    size_t count = 0;
    for (size_t i = 0; i < names.count; i++)
        count += i == 0 || strcmp(names.items[i], names.items[i - 1]) != 0;
    strlist_clear(&names);
    return count;
}

static bool is_carried(const struct finding *finding, struct exclusion_step step, size_t not_passed)
{
    bool some_are_spared = not_passed < step.node_count;
    bool most_passed = 2 * not_passed <= step.node_count;
    switch (finding->evidence.basis) {
    case BASIS_HARDWARE: /* a mere blemish that every node has is the machine's design */
        return finding->severity != SEVERITY_WARNING || some_are_spared || step.node_count == 1;
    case BASIS_SOME_NODES:
        return most_passed && finding->evidence.passed >= not_passed;
    default:
        return most_passed;
    }
}

static void strike(struct finding *finding, struct exclusion_step step)
{
    strlist_clear(&finding->exclude);
    if (step.node_count == 1 || finding->severity == SEVERITY_WARNING)
        return;
    char *own = finding->cure;
    finding->cure = must_format(NO_CONTRAST "%s%s", own ? "; " : "", own ? own : "");
    free(own);
}

static bool is_one_link(const struct finding *finding)
{
    return text_after(finding->kind, "link_") && finding->nodes.count == 2;
}

/* A fault that begins during the check may show on one link first, and only then on its node. */
static void spare_far_ends(struct findings *findings)
{
    struct strlist culprits = {0};
    for (size_t i = 0; i < findings->count; i++)
        if (!is_one_link(findings->items[i]) && findings->items[i]->severity != SEVERITY_WARNING)
            strlist_add_all(&culprits, &findings->items[i]->exclude);
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *link = findings->items[i];
        if (is_one_link(link) && (strlist_has(&culprits, link->nodes.items[0]) ||
                                  strlist_has(&culprits, link->nodes.items[1])))
            strlist_clear(&link->exclude);
    }
    strlist_clear(&culprits);
}

void exclusions_decide(struct findings *findings, struct exclusion_step step)
{
    bool *struck = must_calloc(findings->count, sizeof(*struck));
    const char *kind = ""; /* findings of a kind are mostly adjacent, and may be thousands */
    size_t not_passed = 0;
    for (size_t i = 0; i < findings->count && !step.known_good; i++) {
        const struct finding *finding = findings->items[i];
        if (!finding->exclude.count)
            continue;
        if (strcmp(finding->kind, kind) != 0)
            not_passed = count_not_passed(findings, kind = finding->kind);
        struck[i] = !is_carried(finding, step, not_passed);
    }
    for (size_t i = 0; i < findings->count; i++)
        if (struck[i])
            strike(findings->items[i], step);
    free(struck);
    spare_far_ends(findings);
}

/* findings.c - what the checks found, as values on their way to the terminal and the report. */
#include "common/base/debug.h"
#include "common/base/text.h"
#include "common/findings/findings.h"
#include "common/findings/policy.h"
#include "common/wire/json.h"

#include <stdlib.h>
#include <string.h>

void findings_append(struct findings *list, struct finding *finding)
{
    list->items = must_grow(list->items, list->count, sizeof(struct finding *));
    list->items[list->count++] = finding;
}

struct finding *findings_raise(struct findings *list, enum finding_id id, const char *format, ...)
{
    const struct catalogue_entry *entry = &catalogue[id];
    const char *cure = entry->cures[catalogue_reader];
    struct finding *finding = must_calloc(1, sizeof(*finding));
    finding->severity = policy_severity(id);
    finding->kind = must_strdup(entry->kind);
    finding->cure = cure ? policy_spell_cure(cure) : NULL;
    va_list args;
    va_start(args, format);
    finding->message = text_make_printable(must_vformat(format, args));
    va_end(args);
    debug_log("finding %s: %s", finding->kind, finding->message);
    findings_append(list, finding);
    return finding;
}

void finding_complete_cure(struct finding *finding, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *detail = text_make_printable(must_vformat(format, args)), *pattern = finding->cure;
    va_end(args);
    finding->cure = must_format(pattern, detail);
    free(pattern);
    free(detail);
}

void finding_blame(struct finding *finding, const char *node)
{
    strlist_add(&finding->nodes, node);
    strlist_add(&finding->exclude, node);
}

bool finding_doubts_hardware(const struct finding *finding)
{
    static const enum finding_id without_suspect[] = {
        FINDING_RDMA_DOWN, FINDING_RDMA_ERRORS,    FINDING_PEER_PCIE,   FINDING_DRIVER_SILENT,
        FINDING_LINK_SLOW, FINDING_LINK_RECOVERED, FINDING_NETWORK_SLOW};
    for (size_t i = 0; i < COUNT_OF(without_suspect); i++)
        if (finding_is(finding, without_suspect[i]))
            return true;
    return finding->exclude.count > 0;
}

size_t findings_errors(const struct findings *list, size_t first)
{
    size_t errors = 0;
    for (size_t i = first; i < list->count; i++)
        errors += list->items[i]->severity != SEVERITY_WARNING;
    return errors;
}

void findings_demote(struct findings *list, size_t first)
{
    for (size_t i = first; i < list->count; i++)
        list->items[i]->severity = SEVERITY_WARNING;
}

struct findings findings_extract(struct findings *list, size_t first, bool warnings)
{
    struct findings taken = {0};
    size_t kept = first;
    for (size_t i = first; i < list->count; i++) {
        if ((list->items[i]->severity == SEVERITY_WARNING) == warnings)
            findings_append(&taken, list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    return taken;
}

void findings_move(struct findings *to, struct findings *from)
{
    for (size_t i = 0; i < from->count; i++)
        findings_append(to, from->items[i]);
    free(from->items);
    *from = (struct findings){0};
}

void findings_clear(struct findings *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct finding *finding = list->items[i];
        free(finding->kind);
        free(finding->message);
        free(finding->cure);
        strlist_clear(&finding->nodes);
        strlist_clear(&finding->gpus);
        strlist_clear(&finding->exclude);
        free(finding);
    }
    free(list->items);
    *list = (struct findings){0};
}

json_t *findings_to_json(const struct findings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct finding *finding = list->items[i];
        const char *severity = finding->severity == SEVERITY_WARNING ? "warning" : "error";
        json_array_append_new(
            array, json_pack("{ss ss so so ss ss* so}", "severity", severity, "kind", finding->kind,
                             "nodes", json_of_strlist(&finding->nodes), "gpus",
                             json_of_strlist(&finding->gpus), "message", finding->message, "cure",
                             finding->cure, "exclude", json_of_strlist(&finding->exclude)));
    }
    return array;
}

void findings_from_json(struct findings *list, const json_t *array)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *entry = json_array_get(array, i);
        const char *kind = json_text(entry, "kind"), *cure = json_text(entry, "cure");
        if (!*kind)
            continue;
        bool error = strcmp(json_text(entry, "severity"), "error") == 0;
        struct finding *finding = must_calloc(1, sizeof(*finding));
        finding->severity = error ? SEVERITY_FAULT : SEVERITY_WARNING;
        finding->kind = text_make_printable(must_strdup(kind));
        finding->message = text_make_printable(must_strdup(json_text(entry, "message")));
        finding->cure = *cure ? text_make_printable(must_strdup(cure)) : NULL;
        findings_append(list, finding);
        json_to_strlist(json_object_get(entry, "nodes"), &finding->nodes);
        json_to_strlist(json_object_get(entry, "gpus"), &finding->gpus);
        json_to_strlist(json_object_get(entry, "exclude"), &finding->exclude);
    }
}

static json_t *encode(const void *list)
{
    return findings_to_json(list);
}

static void decode(const json_t *array, void *list)
{
    findings_from_json(list, array);
}

static void clear(void *list)
{
    findings_clear(list);
}

const struct wire_type findings_type = {sizeof(struct findings), .encode = encode, .decode = decode,
                                        .clear = clear};

static json_t *encode_if_any(const void *list)
{
    return ((const struct findings *)list)->count ? findings_to_json(list) : NULL;
}

const struct wire_type findings_if_any_type = {sizeof(struct findings), .encode = encode_if_any,
                                               .decode = decode, .clear = clear};

/* trouble.c - what is wrong with single GPUs and nodes, gathered into few findings. */
#include "checks/gpu/trouble.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_FINDINGS_OF_A_KIND = 16, MOST_GPUS_NAMED = 4, LONGEST_NODE_LIST = 160 };

bool trouble_is_fault(enum finding_id kind)
{
    return catalogue[kind].severity != SEVERITY_WARNING;
}

void troubles_add(struct troubles *list, enum finding_id kind, size_t slot, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    list->items = must_grow(list->items, list->count, sizeof(*list->items));
    list->items[list->count++] = (struct trouble){kind, slot, must_vformat(format, args)};
    va_end(args);
}

void troubles_clear(struct troubles *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].detail);
    free(list->items);
    *list = (struct troubles){0};
}

static int by_slot(const void *left, const void *right)
{
    const struct trouble *a = left, *b = right;
    return (a->slot > b->slot) - (a->slot < b->slot);
}

static int by_kind_and_detail(const void *left, const void *right)
{
    const struct trouble *a = left, *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->detail, b->detail);
}

/* A GPU that the driver does not show has no address, only a place among the node's. */
static char *gpu_label(const struct gpu_levels *levels, size_t slot)
{
    const struct gpu_slot *slots = levels->slots;
    if (*slots[slot].pci)
        return must_strdup(slots[slot].pci);
    size_t first = slot;
    while (first > 0 && slots[first - 1].node == slots[slot].node)
        first--;
    return must_format("#%zu", slot - first);
}

static char *subject(const struct strlist *nodes, const struct strlist *labels)
{
    struct text text = {0};
    if (labels->count > MOST_GPUS_NAMED || (labels->count && nodes->count > 1)) {
        text_printf(&text, "%zu GPUs on ", labels->count);
    } else if (labels->count) {
        char *joined = strlist_join(labels, ", ");
        text_printf(&text, "GPU%s %s on ", text_plural((long)labels->count), joined);
        free(joined);
    }
    char *names = hostlist_compress(nodes);
    if (strlen(names) <= LONGEST_NODE_LIST)
        text_printf(&text, "%s", names);
    else
        text_printf(&text, "%s and %zu other nodes", nodes->items[0], nodes->count - 1);
    free(names);
    return text_take(&text);
}

static void report_group(struct trouble *group, size_t count, bool alike,
                         const struct gpu_levels *levels, struct findings *out)
{
    const struct catalogue_entry *entry = &catalogue[group->kind];
    struct strlist nodes = {0}, labels = {0}, gpus = {0};
    qsort(group, count, sizeof(*group), by_slot);
    for (size_t i = 0; i < count; i++) {
        int node = levels->slots[group[i].slot].node;
        if (i == 0 || node != levels->slots[group[i - 1].slot].node)
            strlist_add(&nodes, levels->node_names[node]);
        if (entry->about_gpus && (i == 0 || group[i].slot != group[i - 1].slot)) {
            char *label = gpu_label(levels, group[i].slot);
            strlist_add(&labels, label);
            strlist_addf(&gpus, "%s:%s", levels->node_names[node], label);
            free(label);
        }
    }
    char *who = subject(&nodes, &labels);
    struct finding *finding =
        findings_raise(out, group->kind, "%s: %s%s", who, alike ? "" : "for one, ", group->detail);
    for (size_t i = 0; entry->excludes && i < nodes.count; i++)
        strlist_add(&finding->exclude, nodes.items[i]);
    finding->evidence.basis = BASIS_SOME_NODES;
    if (entry->first_hand)
        finding->evidence.basis = BASIS_HARDWARE;
    else if (entry->severity == SEVERITY_WARNING)
        finding->evidence.basis = BASIS_EVERY_NODE;
    finding->nodes = nodes;
    finding->gpus = gpus;
    strlist_clear(&labels);
    free(who);
}

void troubles_report(struct troubles *list, const struct gpu_levels *levels, struct findings *out)
{
    size_t reported[FINDING_COUNT] = {0};
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), by_kind_and_detail);
    for (size_t first = 0, count; first < list->count; first += count) {
        struct trouble *group = &list->items[first];
        bool takes_the_rest = ++reported[group->kind] == MOST_FINDINGS_OF_A_KIND, alike = true;
        for (count = 1; first + count < list->count && group[count].kind == group->kind; count++) {
            bool same = strcmp(group[count].detail, group->detail) == 0;
            if (!same && !takes_the_rest)
                break;
            alike &= same;
        }
        report_group(group, count, alike, levels, out);
    }
    troubles_clear(list);
}

/* loss.c - the words for nodes that are late, lost, or cut off from rank 0.
 *
 * The head sees only its own links. When every one of them is bad, its own node is the culprit;
 * when there is only one, the evidence fits either end. */
#include "preflight/head/loss.h"
#include "common/hostlist.h"
#include "findings/print.h"
#include "preflight/verdict/verdict.h"

#include <stdlib.h>
#include <string.h>

void loss_print_wait(const struct strlist *nodes, const char *what, int seconds)
{
    char *list = hostlist_compress(nodes);
    print_line("waiting for %.300s: %s (%d s so far)", list, what, seconds);
    free(list);
}

static void name_ends(struct finding *finding, const struct fleet *fleet,
                      const struct strlist *nodes, size_t others)
{
    const char *head = fleet->task->request.node_name;
    bool head_is_bad = others == 0 && nodes->count > 1;
    if (head_is_bad)
        finding_blame(finding, head);
    for (size_t i = 0; i < nodes->count && !head_is_bad; i++) {
        if (others > 0)
            finding_blame(finding, nodes->items[i]);
        else
            strlist_add(&finding->nodes, nodes->items[i]);
    }
    if (others == 0 && !head_is_bad)
        strlist_add(&finding->nodes, head);
}

/* A new string. */
static char *conclusion(const struct fleet *fleet, const struct strlist *nodes, size_t others)
{
    if (others > 0)
        return must_format("%zu other node%s no such trouble", others,
                           others == 1 ? " has" : "s have");
    if (nodes->count > 1)
        return must_format("as no node is spared, the fault is with %s",
                           fleet->task->request.node_name);
    return must_strdup("with no third node to compare, the fault may be at either end");
}

static void report_links(struct fleet *fleet, const struct strlist *nodes, size_t others,
                         enum connection_end end)
{
    char *list = hostlist_compress(nodes), *ending = conclusion(fleet, nodes, others);
    const char *head = fleet->task->request.node_name;
    struct finding *finding =
        end == END_DAMAGED
            ? findings_add(fleet->findings, SEVERITY_FAULT, "lost_task",
                           "messages from %s reach %s corrupted; %s", list, head, ending)
            : findings_add(fleet->findings, SEVERITY_FAULT, "lost_task",
                           "%s stopped answering rank 0 on %s for %.0f s; %s", list, head,
                           fleet->task->timeouts.silence, ending);
    name_ends(finding, fleet, nodes, others);
    free(list);
    free(ending);
}

void loss_report_lost(struct fleet *fleet)
{
    struct strlist cut_off = {0};
    enum connection_end end = END_SILENT;
    size_t others = 0;
    for (size_t n = 0; n < fleet->count; n++) {
        const struct fleet_node *node = &fleet->nodes[n];
        bool by_link = node->lost && node->lost_rank < 0 && node->end != END_CLOSED;
        others += node->hello && !by_link && n != (size_t)fleet->task->request.node;
        fleet->must_kill |=
            !node->hello || json_array_size(node->missing) ||
            (node->lost && (node->end != END_CLOSED || !fleet->task->request.kill_on_bad_exit));
        if (by_link) {
            strlist_add(&cut_off, node->name);
            end = node->end;
        } else if (node->lost) {
            long leader =
                (long)json_integer_value(json_array_get(json_object_get(node->hello, "ranks"), 0));
            finding_blame(findings_add(fleet->findings, SEVERITY_FAULT, "lost_task",
                                       "rank %ld on %s " LOST_HELPER,
                                       node->lost_rank < 0 ? leader : node->lost_rank, node->name),
                          node->name);
        }
    }
    if (cut_off.count)
        report_links(fleet, &cut_off, others, end);
    strlist_clear(&cut_off);
}

void loss_report_overdue(struct fleet *fleet, const struct strlist *nodes, const char *what,
                         double seconds)
{
    char *list = hostlist_compress(nodes);
    struct finding *finding =
        findings_add(fleet->findings, SEVERITY_FAULT, "lost_task",
                     "%s did not finish within %.0f s: %s", list, seconds, what);
    for (size_t i = 0; i < nodes->count; i++) {
        if (nodes->count < fleet->count)
            finding_blame(finding, nodes->items[i]);
        else
            strlist_add(&finding->nodes, nodes->items[i]);
    }
    fleet->must_kill = true;
    free(list);
}

void loss_report_unreachable(struct fleet *fleet, const struct strlist *nodes, size_t others,
                             int port, int error)
{
    const struct request *request = &fleet->task->request;
    char *list = hostlist_compress(nodes), *ending = conclusion(fleet, nodes, others);
    struct finding *finding = findings_add(fleet->findings, SEVERITY_FAULT, "master_unreachable",
                                           "%s cannot reach rank 0 on %s, port %d: %s; %s", list,
                                           request->node_name, port, strerror(error), ending);
    name_ends(finding, fleet, nodes, others);
    finding_set_cure(finding, "TCP ports %d-%d must be open between the nodes",
                     request->options.ports.first, request->options.ports.last);
    free(list);
    free(ending);
}

/* loss.c - the words for nodes that are late, lost, or cut off from rank 0.
 *
 * The coordinator sees only its own links. When every one of them is bad, its own node is the
 * suspect, and the other nodes' links to each other are the contrast. When there is only one, the
 * evidence fits either end. */
#include "agent/coordinator/loss.h"
#include "agent/verdict/verdict.h"
#include "common/base/hostlist.h"
#include "common/findings/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void loss_print_wait(const struct strlist *nodes, const char *what, int seconds)
{
    char *list = hostlist_compress(nodes);
    print_line("waiting for %.300s: %s (%d s so far)", list, what, seconds);
    free(list);
}

static void name_ends(struct finding *finding, const struct node_table *node_table,
                      const struct strlist *nodes, size_t others, bool third_answers)
{
    const char *coordinator = node_table->task->request.layout.node_name;
    bool coordinator_is_bad = others == 0 && nodes->count > 1;
    if (coordinator_is_bad) {
        finding_blame(finding, coordinator);
        finding->evidence = (struct finding_evidence){BASIS_SOME_NODES, .passed = third_answers};
    }
    for (size_t i = 0; i < nodes->count && !coordinator_is_bad; i++) {
        if (others > 0)
            finding_blame(finding, nodes->items[i]);
        else
            strlist_add(&finding->nodes, nodes->items[i]);
    }
    if (others == 0 && !coordinator_is_bad)
        strlist_add(&finding->nodes, coordinator);
}

/* A new string. */
static char *conclusion(const struct node_table *node_table, const struct strlist *nodes,
                        size_t others, bool third_answers)
{
    if (others > 0)
        return must_format("%zu other node%s no such trouble", others,
                           others == 1 ? " has" : "s have");
    if (nodes->count > 1)
        return must_format(
            third_answers ? "as no node is spared, the fault is with %s"
                          : "as no node is spared, the fault is with %s or with the whole network",
            node_table->task->request.layout.node_name);
    return must_strdup("with no third node to compare, the fault may be at either end");
}

static void report_links(struct node_table *node_table, const struct strlist *nodes, size_t others,
                         enum connection_end end)
{
    char *list = hostlist_compress(nodes), *ending = conclusion(node_table, nodes, others, false);
    const char *coordinator = node_table->task->request.layout.node_name;
    struct finding *finding =
        end == END_DAMAGED
            ? findings_raise(node_table->findings, FINDING_LOST_TASK,
                             "messages from %s reach %s corrupted; %s", list, coordinator, ending)
            : findings_raise(node_table->findings, FINDING_LOST_TASK,
                             "%s stopped answering rank 0 on %s for %.0f s; %s", list, coordinator,
                             node_table->task->timeouts.silence, ending);
    name_ends(finding, node_table, nodes, others, false);
    free(list);
    free(ending);
}

void loss_report_lost(struct node_table *node_table)
{
    struct strlist cut_off = {0};
    enum connection_end end = END_SILENT;
    size_t others = 0;
    for (size_t n = 0; n < node_table->count; n++) {
        const struct node_table_node *node = &node_table->nodes[n];
        bool by_link = node->lost && node->loss.rank < 0 && node->loss.end != END_CLOSED;
        others += node->joined && !by_link && n != (size_t)node_table->task->request.layout.node;
        node_table->must_kill |=
            !node->joined || node->presence.missing_count ||
            (node->lost &&
             (node->loss.end != END_CLOSED || !node_table->task->request.slurm.kill_on_bad_exit));
        if (by_link) {
            strlist_add(&cut_off, node->name);
            end = node->loss.end;
        } else if (node->lost) {
            verdict_raise_loss(node_table->findings, node->name, node->loss.rank);
        }
    }
    if (cut_off.count)
        report_links(node_table, &cut_off, others, end);
    strlist_clear(&cut_off);
}

void loss_report_overdue(struct node_table *node_table, const struct strlist *nodes,
                         const char *what, double seconds)
{
    char *list = hostlist_compress(nodes);
    struct finding *finding =
        findings_raise(node_table->findings, FINDING_LOST_TASK,
                       "%s did not finish within %.0f s: %s", list, seconds, what);
    for (size_t i = 0; i < nodes->count; i++)
        finding_blame(finding, nodes->items[i]);
    node_table->must_kill = true;
    free(list);
}

bool loss_is_answer(int third_error, int coordinator_error)
{
    return third_error == 0 || (third_error == ECONNREFUSED && coordinator_error != ECONNREFUSED);
}

void loss_report_unreachable(struct node_table *node_table, const struct strlist *nodes,
                             size_t others, bool third_answers, int port, int error)
{
    const struct request *request = &node_table->task->request;
    char *list = hostlist_compress(nodes),
         *ending = conclusion(node_table, nodes, others, third_answers);
    struct finding *finding =
        findings_raise(node_table->findings, FINDING_MASTER_UNREACHABLE,
                       "%s cannot reach rank 0 on %s, port %d: %s; %s", list,
                       request->layout.node_name, port, strerror(error), ending);
    name_ends(finding, node_table, nodes, others, third_answers);
    finding_complete_cure(finding, "%d-%d", request->options.ports.first,
                          request->options.ports.last);
    free(list);
    free(ending);
}

/* site.c - settings that are valid, but do not fit this node.
 *
 * One plugstack.conf serves nodes of all makes, and during an upgrade of two releases. */
#include "agent/task/site.h"
#include "common/findings/kinds.h"
#include "common/net/interfaces.h"

#include <stdlib.h>

static struct findings warnings;

static void review_interfaces(struct request *request)
{
    char *wanted = request->options.text[OPTION_INTERFACE];
    char *others = interfaces_instead_of(wanted);
    if (!others)
        return;
    struct finding *finding =
        findings_raise(&warnings, FINDING_INTERFACE_ABSENT,
                       "%sinterface=%s is passed over on %s, which has no address there; it has %s",
                       request->origin.by_ddp_run ? "--" : "the site's ", wanted,
                       request->layout.node_name, others);
    strlist_add(&finding->nodes, request->layout.node_name);
    *wanted = '\0';
    free(others);
}

void site_review(struct task *task)
{
    struct request *request = &task->request;
    char error[OPTION_ERROR_SIZE];
    if (request->layout.node_count > 1)
        review_interfaces(request);
    if (request->layout.rank == 0 && !kinds_confirm_site(&request->options, error))
        strlist_add(&findings_raise(&warnings, FINDING_UNKNOWN_KIND, "on %s, %s",
                                    request->layout.node_name, error)
                         ->nodes,
                    request->layout.node_name);
}

void site_take_findings(struct findings *findings)
{
    findings_move(findings, &warnings);
}

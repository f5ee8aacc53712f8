/* first_step.c - watch a batch script that seems to have forgotten srun.
 *
 * A script's text need not name srun: a program or a sourced file may call it. So each srun says
 * when it starts a step, and the warning waits for that. */
#include "agent/watch/first_step.h"
#include "common/base/clock.h"
#include "common/findings/print.h"
#include "common/findings/report_name.h"
#include "common/launch/inbox.h"
#include "common/launch/mailbox.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define PATIENCE_SECONDS 30

/* A script that names srun, but only for utilities, is expected to start those. */
static bool step_has_started(const struct node *node, enum script_kind script)
{
    struct step_start start;
    while (mailbox_receive(node->notes, &start, sizeof(start), &(struct mailbox_sender){0}))
        if (!start.utility || script != SCRIPT_UTILITY_STEPS)
            return true;
    return false;
}

static bool has_forgotten_srun(const struct node *node)
{
    enum script_kind script = request_launch_mode_input(&node->request).script;
    double deadline = clock_awake() + PATIENCE_SECONDS;
    struct pollfd inputs[] = {{node->notes, POLLIN, 0}, {AGENT_INBOX_FD, POLLIN, 0}};
    while (poll(inputs, COUNT_OF(inputs), clock_poll_ms(deadline)) >= 0) {
        if (step_has_started(node, script))
            return false;
        if (inputs[1].revents) {
            /* A script that was killed may not have come as far as its srun. */
            struct inbox_note end = {0};
            return recv(AGENT_INBOX_FD, &end, sizeof(end), 0) > 0 && !WIFSIGNALED(end.status);
        }
        if (clock_awake() >= deadline)
            return true;
    }
    return false;
}

void first_step_await(const struct node *node)
{
    if (node->notes < 0 || !has_forgotten_srun(node))
        return;
    struct report_outcome outcome = NO_OUTCOME;
    outcome.findings = node->plan.guess;
    print_findings(&outcome.findings);
    for (enum report_owner owner = 0; owner < REPORT_OWNERS; owner++) {
        char *path = report_path(&node->request, owner);
        if (path)
            report_set_outcome(path, node->request.slurm.job, node->request.slurm.step, &outcome);
        free(path);
    }
}

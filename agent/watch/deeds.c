/* deeds.c - what the head does that can block. */
#include "agent/watch/deeds.h"
#include "common/base/capture.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/findings/report_name.h"
#include "common/findings/srun_note.h"
#include "common/slurm/controller.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

#define SCANCEL_SECONDS 20

struct errand {
    const struct node *node;
    struct deeds deeds;
    struct report_outcome outcome;
};

static void save_outcome(const struct node *node, const struct report_outcome *outcome)
{
    const struct request_slurm *slurm = &node->request.slurm;
    const struct watch_plan *plan = &node->orders.plan;
    /* The first contact is rank 0's node, whose name the report may bear. */
    char *path = plan->contact_count
                     ? report_name(&node->request, plan->contacts->name, plan->contacts->node)
                     : report_name(&node->request, node->name, node->request.layout.node);
    int error = report_add_outcome(path, slurm->job, slurm->step, outcome);
    if (error && !policy_is_discreet())
        print_line("warning: the outcome could not be added to %.700s on %s: %s", path, node->name,
                   strerror(error));
    free(path);
}

static void run_errand(void *data)
{
    struct errand *errand = data;
    const struct node *node = errand->node;
    const struct deeds *deeds = &errand->deeds;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double time = (double)now.tv_sec + (double)now.tv_nsec / 1e9 - deeds->tell_age;
    if (deeds->tell_status)
        srun_note_send(
            node->request.env.items, &node->key,
            &(struct srun_note){NOTE_FIRST_FAILURE, .status = deeds->tell_status, .time = time});
    if (deeds->dead)
        srun_note_send(node->request.env.items, &node->key,
                       &(struct srun_note){NOTE_ENDED_FOR_FAULT, .blamed = deeds->dead});
    if (deeds->save)
        save_outcome(node, &errand->outcome);
    if (deeds->dead)
        controller_signal(node->request.slurm.job, node->request.slurm.step, SIGKILL);
    free(deeds->dead);
    wire_clear(&report_outcome_type, &errand->outcome);
}

bool deeds_do(struct deeds *deeds, const struct node *node, const struct report_outcome *outcome)
{
    if (deeds->worker && !worker_done(deeds->worker))
        return true;
    if (deeds->worker)
        worker_finish(deeds->worker, NULL);
    deeds->worker = NULL;
    deeds->save &= *node->request.options.text[OPTION_REPORT] != '\0';
    if (!deeds->tell_status && !deeds->dead && !deeds->save)
        return false;
    struct errand errand = {node, *deeds, NO_OUTCOME};
    wire_copy(&report_outcome_type, outcome, &errand.outcome);
    *deeds = (struct deeds){.worker = worker_start(run_errand, &errand, sizeof(errand))};
    return true;
}

/* records.c - the answers of ddp-slurm as JSON. */
#include "common/slurm/records.h"

#include "common/launch/command.h"

#define WIRE_OWNER struct job_record
static WIRE_TYPE(job_type, WIRE(id), WIRE(name), WIRE(state), WIRE(runs), WIRE(node_failed),
                 WIRE(batch), WIRE(may_requeue), WIRE(restarts), WIRE(user), WIRE(het_leader),
                 WIRE(het_group), WIRE(nodes), WIRE(required), WIRE(excluded), WIRE(batch_host),
                 WIRE(folder), WIRE(gpus));
#undef WIRE_OWNER

#define WIRE_OWNER struct step_record
static WIRE_TYPE(step_type, WIRE(id), WIRE(name), WIRE(nodes), WIRE(tasks));
#undef WIRE_OWNER

#define WIRE_OWNER struct node_record
static WIRE_TYPE(node_type, WIRE(name), WIRE(host), WIRE(address), WIRE(port), WIRE(responds),
                 WIRE(is_out), WIRE(gpus));
#undef WIRE_OWNER

#define WIRE_OWNER struct records
WIRE_TYPE(records_type, WIRE(error), WIRE(away), WIRE_NESTED_ARRAY(jobs, job_count, job_type),
          WIRE_NESTED_ARRAY(steps, step_count, step_type),
          WIRE_NESTED_ARRAY(nodes, node_count, node_type), WIRE(objection), WIRE(gres_types));
#undef WIRE_OWNER

void records_clear(struct records *records)
{
    wire_clear(&records_type, records);
}

bool step_is_ours(const struct step_record *step)
{
    return word_among(step->name, " ddp-doctor ddp-check ddp-guard ddp-spare ");
}

/* other_gpus.h - a node's GPUs that are not NVIDIA's, from Slurm's lists and the topology. */
#pragma once

#include "agent/node/tasks.h"
#include "gpu_bind/machine.h"
#include "gpu_bind/place.h"
#include "gpu_bind/vendors.h"

struct other_gpus {
    enum vendor_id vendor;
    struct strlist entries, pci; /* an address is "" where it is not known */
    bool own_lists;              /* Slurm has given each task its own; `ranks` then has them */
};

/* Whether Slurm lists the task's GPUs in a variable of another vendor's. */
bool other_gpus_are_listed(const struct task *task);

/* No probe is asked, and no GPU is opened. `machine` may be NULL. */
struct other_gpus other_gpus_find(const struct local_tasks *tasks, const struct machine *machine,
                                  struct place_rank_input *ranks);

/* advice_input.c - what all parts of the advice ask of the step. */
#include "agent/coordinator/advice_input.h"

const char *advice_variable(const struct advice_input *input, const char *name)
{
    const char *value = env_get(input->env, name);
    return value && *value && !strlist_has(&input->program.changed, name) ? value : NULL;
}

/* Inside a job, srun can only share out what sbatch has asked for. */
const char *advice_allocator(const struct advice_input *input)
{
    return input->inside_job || input->launch.batch ? "sbatch or salloc" : "srun";
}

void advice_cure_tasks(const struct advice_input *input, struct finding *finding, long tasks)
{
    if (input->by_ddp_run)
        finding_complete_cure(finding, "%ld", tasks);
    else
        finding_complete_cure(finding, "%ld (for %s, in place of any -n)", tasks,
                              advice_allocator(input));
}

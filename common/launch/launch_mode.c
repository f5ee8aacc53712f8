/* launch_mode.c - which variables a step gets, by the shape of its launch. The first row that fits.
 */
#include "common/launch/launch_mode.h"

static struct launch_mode checked(unsigned groups, const char *why)
{
    return (struct launch_mode){groups, true, why};
}

static bool holds_several_gpus(const struct launch_mode_input *input)
{
    return input->most_tasks == 1 && input->most_gpus > 1;
}

static struct launch_mode by_mode(const struct launch_mode_input *input)
{
    enum env_mode mode = input->mode;
    if (mode == ENV_NONE)
        return checked(VARS_DEVICES | (holds_several_gpus(input) ? 0 : VARS_BINDING),
                       "--ddp-env=none");
    if (mode == ENV_RANKS)
        return checked(VARS_BASE | VARS_RANKS, "--ddp-env=ranks");
    if (mode == ENV_NODE)
        return checked(VARS_BASE, "--ddp-env=node");
    return checked(VARS_BASE | VARS_PET, "--ddp-env=torchrun");
}

static struct launch_mode by_layout(const struct launch_mode_input *input)
{
    if (input->submitit)
        return checked(VARS_NODE, "submitit sets the master and the ranks itself");
    /* The rest of a script may want the ranks that it would have had without its torchrun. */
    bool scripted = input->command.kind != COMMAND_TORCHRUN && !holds_several_gpus(input);
    if (input->bare_torchrun && input->most_tasks == 1)
        return checked(VARS_BASE | VARS_PET | (scripted ? VARS_RANKS : 0),
                       "torchrun has no rendezvous flags of its own");
    if (holds_several_gpus(input))
        return checked(VARS_BASE, "each node's one task holds several GPUs, so it is not a rank");
    return checked(VARS_BASE | VARS_RANKS, "each task is a rank");
}

struct launch_mode launch_mode_decide(const struct launch_mode_input *input)
{
    if (input->command.kind == COMMAND_MPI_DAEMON)
        return (struct launch_mode){0, false, "the tasks are an MPI launcher's daemons"};
    if (input->interactive)
        return (struct launch_mode){0, false, "the step is interactive"};
    if (input->batch)
        return (struct launch_mode){
            0, input->script == SCRIPT_PLAIN || input->script == SCRIPT_UTILITY_STEPS,
            "a batch script is not a rank"};
    struct launch_mode launch_mode = input->mode == ENV_AUTO ? by_layout(input) : by_mode(input);
    if (input->checks_only)
        launch_mode = checked(0, "the step has not asked, and the site only checks it");
    launch_mode.check = !input->utility || (input->holds_gpus && !input->brief);
    return launch_mode;
}

bool launch_mode_is_exempt(struct launch_mode launch_mode)
{
    return launch_mode.groups == 0 && !launch_mode.check;
}

/* grace.c - whether ddp-run's ranks still do something worth waiting for. */
#include "tools/run/grace.h"

#include "supervisor/detectors/scene.h"

#include <math.h>
#include <unistd.h>

#define LOOK_SECONDS 1

double grace_last_work(struct grace *grace, const pid_t *pids, size_t count, double now)
{
    if (now < grace->next_look)
        return grace->worked;
    grace->next_look = now + LOOK_SECONDS;
    if (!grace->views) {
        grace->views = must_calloc(count, sizeof(*grace->views));
        grace->sampler = gpu_sampler_start(&(struct strlist){0}, environ);
    }
    struct gpu_sample sample;
    if (gpu_sampler_take(grace->sampler, &sample)) {
        wire_clear(&gpu_sample_type, &grace->sample);
        grace->sample = sample;
    }
    gpu_sampler_ask(grace->sampler);
    for (size_t id = 0; id < count; id++)
        proc_list_tree(&grace->views[id].processes, pids[id]);
    ranks_look(&grace->ranks, grace->views, count, &grace->sample, now);

    struct node_sight sight = {0};
    struct scene scene = {0};
    ranks_describe(&grace->ranks, &sight);
    scene_add(&scene, "", &sight);
    grace->worked = fmax(grace->worked, now - scene_idle(&scene));
    scene_clear(&scene);
    wire_clear(&node_sight_type, &sight);
    return grace->worked;
}

void grace_end(struct grace *grace)
{
    gpu_sampler_stop(grace->sampler);
    grace->sampler = NULL;
}

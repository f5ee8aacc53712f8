/* table.c - the detectors, in the order in which they are tried.
 *
 * When one rank stops, all the others soon wait, each in its own way. So the best evidence goes
 * first: proof, then NCCL's counts, and then what the processes show. */
#include "supervisor/detectors/scene.h"

static const struct {
    detector *detect;
    bool needs_all_nodes; /* the rank that it would name may be waiting for one that is not seen */
} detectors[] = {
    {detect_mismatch, false},   {detect_cut_link, false}, {detect_laggard, true},
    {detect_circle, true},      {detect_ended, true},     {detect_elsewhere, true},
    {detect_standstill, false},
};

/* As in a job that is suspended. */
static bool are_all_stopped(const struct rank_group *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i].seen->state != PROC_STOPPED)
            return false;
    return ranks->count > 0;
}

struct suspicion scene_judge(const struct scene *scene)
{
    struct suspicion found = {0};
    if (are_all_stopped(&scene->live))
        return found;
    for (size_t i = 0; i < COUNT_OF(detectors); i++)
        if (!(scene->partial && detectors[i].needs_all_nodes) && detectors[i].detect(scene, &found))
            break;
    return found;
}

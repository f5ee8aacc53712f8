/* peer_links.c - which GPUs of a node stand out by their links to the others.
 *
 * Healthy machines come in equal groups: sockets, PCIe switches, bridged cards. A step may hold one
 * GPU of one group and several of another, so a GPU stands out by access or PCIe only against more
 * than half of the machine. NVLink pairs differ by design by no more than a factor of two. */
#include "checks/diagnosis/links.h"
#include "checks/gpu/peer_links.h"

#include <math.h>

enum { FEWEST_OTHERS = 3 };

static uint32_t bit(size_t gpu)
{
    return UINT32_C(1) << gpu;
}

static uint32_t all_gpus(const struct peer_links *links)
{
    return (uint32_t)((UINT64_C(1) << links->count) - 1);
}

static bool joins(const struct peer_links *links, const uint32_t *sets, uint32_t gpus)
{
    for (size_t gpu = 0; gpu < links->count; gpu++)
        if ((gpus & bit(gpu)) && ((sets[gpu] | bit(gpu)) & gpus) != gpus)
            return false;
    return true;
}

bool peer_links_join_all(const struct peer_links *links, const uint32_t *sets)
{
    return joins(links, sets, all_gpus(links));
}

static bool is_most_of_machine(const struct peer_links *links, size_t gpus)
{
    return !links->models_differ && gpus >= FEWEST_OTHERS && 2 * gpus > links->installed &&
           2 * gpus > links->count;
}

uint32_t peer_links_cut_off(const struct peer_links *links)
{
    uint32_t alone = 0;
    size_t others = 0;
    for (size_t gpu = 0; gpu < links->count; gpu++) {
        alone |= links->access[gpu] ? 0 : bit(gpu);
        others += links->access[gpu] != 0;
    }
    /* Without NVLink, one contact address may well sit alone on the second socket. */
    bool stands_out =
        is_most_of_machine(links, others) && joins(links, links->nvlink, all_gpus(links) & ~alone);
    return stands_out ? alone : 0;
}

/* 0 for a pair that has the other kind of link, or was not timed. */
static double rate_over(const struct peer_links *links, bool nvlink, size_t a, size_t b)
{
    return ((links->nvlink[a] & bit(b)) != 0) == nvlink ? links->gbps[a * links->count + b] : 0;
}

/* Paths over PCIe differ widely, so the GPU's best is held against the worst of the others. */
static struct slow_peer judge_pcie(const struct peer_links *links, size_t gpu)
{
    double best = 0, worst = INFINITY;
    for (size_t a = 0; a < links->count; a++) {
        for (size_t b = 0; b < links->count; b++) {
            double gbps = rate_over(links, false, a, b);
            if (a == gpu)
                best = fmax(best, gbps);
            else if (b != gpu && gbps > 0)
                worst = fmin(worst, gbps);
        }
    }
    bool slow = is_most_of_machine(links, links->count - 1) && isfinite(worst) &&
                best < worst * LINK_LONE_SLOW_SHARE;
    return slow ? (struct slow_peer){best, worst, false} : (struct slow_peer){0};
}

/* Names the GPU if it has `fewest` slow NVLink pairs with GPUs other than `explained`. */
static void judge_nvlink(const struct peer_links *links, size_t gpu, uint32_t explained,
                         size_t fewest, struct slow_peer *verdict)
{
    double fastest = 0, best_slow = 0;
    size_t slow = 0;
    for (size_t a = 0; a < links->count; a++)
        for (size_t b = 0; b < links->count; b++)
            fastest = fmax(fastest, rate_over(links, true, a, b));
    for (size_t peer = 0; peer < links->count; peer++) {
        double gbps = rate_over(links, true, gpu, peer);
        if (gbps > 0 && gbps < fastest * LINK_SLOW_SHARE && !(explained & bit(peer))) {
            best_slow = fmax(best_slow, gbps);
            slow++;
        }
    }
    if (slow >= fewest)
        *verdict = (struct slow_peer){best_slow, fastest, true};
}

static uint32_t named_gpus(const struct peer_links *links, const struct slow_peer *gpus)
{
    uint32_t named = 0;
    for (size_t gpu = 0; gpu < links->count; gpu++)
        named |= gpus[gpu].gbps > 0 ? bit(gpu) : 0;
    return named;
}

bool peer_links_find_slow(const struct peer_links *links, struct slow_peer *gpus)
{
    for (size_t gpu = 0; gpu < links->count; gpu++)
        gpus[gpu] = judge_pcie(links, gpu);
    /* The GPUs with the most slow pairs come first, and clear their partners. */
    for (size_t fewest = links->count - 1; !links->models_differ && fewest > 0; fewest--) {
        uint32_t named = named_gpus(links, gpus);
        for (size_t gpu = 0; gpu < links->count; gpu++)
            if (!(named & bit(gpu)))
                judge_nvlink(links, gpu, named, fewest, &gpus[gpu]);
    }
    return named_gpus(links, gpus) != 0;
}

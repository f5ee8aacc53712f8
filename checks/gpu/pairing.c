/* pairing.c - which GPU of one node exchanges data with which GPU of another.
 *
 * A step's GPU 0 may be any of its node's, so a rail is known by the GPU's PCI address. Whole nodes
 * of another make have other addresses; their GPUs take the rails of the first whole node, in
 * order. */
#include "checks/diagnosis/links.h"
#include "checks/gpu/pairing.h"

#include <stdlib.h>
#include <string.h>

static size_t count_gpus(const struct survey_node *nodes, size_t count)
{
    size_t gpus = 0;
    for (size_t n = 0; n < count; n++)
        gpus += nodes[n].gpu_count;
    return gpus;
}

/* `count` if it is not there. */
static size_t find_address(const char *const *addresses, size_t count, const char *address)
{
    size_t i = 0;
    while (i < count && strcmp(addresses[i], address) != 0)
        i++;
    return i;
}

static bool has_addresses_of(const struct survey_node *model, const struct survey_node *node)
{
    for (size_t gpu = 0; gpu < node->gpu_count; gpu++)
        if (find_address(model->gpus, model->gpu_count, node->gpus[gpu]) == model->gpu_count)
            return false;
    return true;
}

int *pairing_find_rails(struct survey_node *nodes, const bool *whole, size_t count)
{
    size_t gpus = count_gpus(nodes, count), rail_count = 0;
    int *rails = must_calloc(gpus, sizeof(*rails)), *next = rails;
    const char **addresses = must_calloc(gpus, sizeof(*addresses)); /* by rail */
    const struct survey_node *model = NULL;
    for (size_t n = 0; n < count; n++) {
        struct survey_node *node = &nodes[n];
        if (whole[n] && !model)
            model = node;
        size_t in_order = whole[n] && !has_addresses_of(model, node) ? model->gpu_count : 0;
        node->rails = next;
        for (size_t gpu = 0; gpu < node->gpu_count; gpu++) {
            const char *address = gpu < in_order ? model->gpus[gpu] : node->gpus[gpu];
            size_t rail = find_address(addresses, rail_count, address);
            if (rail == rail_count)
                addresses[rail_count++] = address;
            *next++ = (int)rail;
        }
    }
    free(addresses);
    return rails;
}

static bool is_on_any(const struct survey_node *node, const bool *rails)
{
    for (int gpu = 0; gpu < (int)node->gpu_count; gpu++)
        if (rails[survey_rail(node, gpu)])
            return true;
    return false;
}

/* Spreads from the first node along its rails, and on along those of each node that it reaches. */
bool pairing_must_cross(const struct survey_node *nodes, size_t count)
{
    bool *rails = must_calloc(count_gpus(nodes, count), sizeof(*rails));
    size_t reached = 0, before;
    do {
        before = reached;
        reached = 0;
        for (size_t n = 0; n < count; n++) {
            if (n > 0 && !is_on_any(&nodes[n], rails))
                continue;
            reached++;
            for (int gpu = 0; gpu < (int)nodes[n].gpu_count; gpu++)
                rails[survey_rail(&nodes[n], gpu)] = true;
        }
    } while (reached > before);
    free(rails);
    return reached < count;
}

static void match_free_gpus(const struct survey_node *one, const struct survey_node *other,
                            bool cross, int *partners, bool *taken)
{
    for (int a = 0; a < (int)one->gpu_count; a++) {
        for (int b = 0; partners[a] < 0 && b < (int)other->gpu_count; b++) {
            if (taken[b] || (!cross && survey_rail(one, a) != survey_rail(other, b)))
                continue;
            partners[a] = b;
            taken[b] = true;
        }
    }
}

int *pairing_match(const struct survey_node *one, const struct survey_node *other, bool cross)
{
    int *partners = must_calloc(one->gpu_count, sizeof(*partners));
    bool *taken = must_calloc(other->gpu_count, sizeof(*taken));
    for (size_t gpu = 0; gpu < one->gpu_count; gpu++)
        partners[gpu] = -1;
    match_free_gpus(one, other, false, partners, taken);
    if (cross || survey_same_fabric(one, other))
        match_free_gpus(one, other, true, partners, taken);
    free(taken);
    return partners;
}

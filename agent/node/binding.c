/* binding.c - turn a node's placement into what each task sees, and who checks which GPU. */
#include "agent/node/binding.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

/* The list that all ranks share: entry r is rank r's first GPU, and the rest follow. */
static char *shared_list(const struct binding_input *input, const struct placement *placement)
{
    struct strlist list = {0};
    size_t gpus = input->place.gpu_count;
    bool *listed = must_calloc(gpus, sizeof(bool));
    for (size_t r = 0; r < placement->rank_count && r < gpus; r++) {
        int gpu = placement->ranks[r].gpus[0];
        listed[gpu] = true;
        strlist_add(&list, input->entries[gpu]);
    }
    for (size_t gpu = 0; gpu < gpus; gpu++)
        if (!listed[gpu])
            strlist_add(&list, input->entries[gpu]);
    free(listed);
    char *joined = strlist_join(&list, ",");
    strlist_clear(&list);
    return joined;
}

/* Most drivers show a process only its first MIG instance, so such a list cannot be shared. */
static bool hides_mig_instances(const struct binding_input *input)
{
    for (size_t gpu = 0; gpu < input->place.gpu_count; gpu++)
        if (text_after(input->entries[gpu], "MIG-") && !*input->place.gpu_pci[gpu])
            return true;
    return false;
}

static void describe_gpus(const struct binding_input *input, const struct placement *placement,
                          size_t local_id, struct binding *out)
{
    const struct place_rank *rank = &placement->ranks[local_id];
    bool fixed = input->place.fixed_gpus;
    bool sliced = (rank->gpu_count > 1 && !input->keep_all_visible) || hides_mig_instances(input);
    bool narrowed = !fixed && (input->mode == BIND_SINGLE || (input->mode == BIND_AUTO && sliced));
    struct strlist own = {0};
    for (size_t i = 0; i < rank->gpu_count; i++) {
        strlist_add(&own, input->entries[rank->gpus[i]]);
        if (*input->place.gpu_pci[rank->gpus[i]])
            strlist_add(&out->gpus, input->place.gpu_pci[rank->gpus[i]]);
    }

    /* LOCAL_RANK must index a list of its own, on every rank of the node alike. */
    if ((fixed || narrowed) &&
        (rank->gpu_count < placement->rank_count || input->mode == BIND_SINGLE))
        out->local_rank = 0;
    if (narrowed)
        out->visible = strlist_join(&own, ",");
    else if (!fixed && input->mode != BIND_NONE)
        out->visible = shared_list(input, placement);
    strlist_clear(&own);
}

static bool same_gpu(const struct binding_input *input, int a, int b)
{
    return a == b ||
           (*input->identities[a] && strcmp(input->identities[a], input->identities[b]) == 0);
}

/* Unless the GPU has one already. `taken` has the GPU of each slot. */
static void add_slot(const struct binding_input *input, long rank, int gpu, int ordinal, int *taken,
                     struct inventory *out)
{
    for (size_t i = 0; i < out->slot_count; i++)
        if (same_gpu(input, taken[i], gpu))
            return;
    taken[out->slot_count] = gpu;
    out->slots[out->slot_count++] =
        (struct gpu_assignment){(int)rank, ordinal, must_strdup(input->place.gpu_pci[gpu])};
}

static void list_slots(const struct binding_input *input, const struct placement *placement,
                       struct inventory *out)
{
    out->slots = must_calloc(input->place.gpu_count, sizeof(*out->slots));
    int *taken = must_calloc(input->place.gpu_count, sizeof(int));
    for (size_t r = 0; r < placement->rank_count; r++) {
        const struct place_rank *rank = &placement->ranks[r];
        int first = input->place.fixed_gpus ? input->place.ranks[r].first_gpu : 0;
        for (size_t i = 0; i < rank->gpu_count; i++)
            add_slot(input, input->ranks[r], rank->gpus[i], rank->gpus[i] - first, taken, out);
    }
    /* Those that fall to no rank are still in the list that the program sees. */
    for (int gpu = 0; !input->place.fixed_gpus && gpu < (int)input->place.gpu_count; gpu++)
        add_slot(input, input->ranks[placement->rank_count - 1], gpu, gpu, taken, out);
    free(taken);
}

struct inventory binding_decide(const struct machine *machine, const struct binding_input *input)
{
    struct placement placement =
        place_ranks(input->mode == BIND_NONE ? NULL : machine, &input->place);
    struct inventory inventory = {.rank_count = placement.rank_count};
    inventory.ranks = must_calloc(placement.rank_count, sizeof(*inventory.ranks));
    for (size_t r = 0; r < placement.rank_count; r++) {
        const struct place_rank *rank = &placement.ranks[r];
        inventory.ranks[r] = (struct binding){
            .rank = input->ranks[r],
            .local_rank = (int)r,
            .cpus = must_strdup(rank->cpus ? rank->cpus : ""),
            .threads = rank->cpus ? rank->cores : -1,
            .numa_node = rank->numa_node,
            .nic = must_strdup(rank->nic),
        };
        if (rank->gpu_count > 0)
            describe_gpus(input, &placement, r, &inventory.ranks[r]);
        if (!inventory.ranks[r].visible)
            inventory.ranks[r].visible = must_strdup("");
    }
    list_slots(input, &placement, &inventory);
    placement_clear(&placement);
    return inventory;
}

/* binding.c - turn a node's placement into what each task sees, and who checks which GPU. */
#include "preflight/leader/binding.h"
#include "common/text.h"
#include "wire/json.h"

#include <stdlib.h>
#include <string.h>

/* Takes `list`. */
static json_t *joined(struct strlist *list)
{
    char *text = strlist_join(list, ",");
    json_t *string = json_of_text(text);
    free(text);
    strlist_clear(list);
    return string;
}

/* The list that all ranks share: entry r is rank r's first GPU, and the rest follow. */
static json_t *shared_list(const struct binding_input *input, const struct placement *placement)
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
    return joined(&list);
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
                          size_t local_id, json_t *shared, json_t *out)
{
    const struct place_rank *rank = &placement->ranks[local_id];
    bool fixed = input->place.fixed_gpus;
    bool sliced = (rank->gpu_count > 1 && !input->keep_all_visible) || hides_mig_instances(input);
    bool narrowed = !fixed && (input->mode == BIND_SINGLE || (input->mode == BIND_AUTO && sliced));
    struct strlist own = {0};
    json_t *addresses = json_array();
    for (size_t i = 0; i < rank->gpu_count; i++) {
        strlist_add(&own, input->entries[rank->gpus[i]]);
        if (*input->place.gpu_pci[rank->gpus[i]])
            json_array_append_new(addresses, json_string(input->place.gpu_pci[rank->gpus[i]]));
    }
    if (json_array_size(addresses))
        json_object_set(out, "gpu_pci", json_array_get(addresses, 0));
    json_object_set_new(out, "gpus", addresses);

    /* LOCAL_RANK must index a list of its own, on every rank of the node alike. */
    if ((fixed || narrowed) &&
        (rank->gpu_count < placement->rank_count || input->mode == BIND_SINGLE))
        json_object_set_new(out, "local_rank", json_integer(0));
    if (narrowed)
        json_object_set_new(out, "visible", joined(&own));
    else if (!fixed && input->mode != BIND_NONE)
        json_object_set(out, "visible", shared);
    strlist_clear(&own);
}

static void describe_cpus(const struct place_rank *rank, json_t *out)
{
    if (rank->cpus) {
        json_object_set_new(out, "cpus", json_string(rank->cpus));
        json_object_set_new(out, "threads", json_integer(rank->cores));
    }
    if (rank->numa_node >= 0)
        json_object_set_new(out, "numa_node", json_integer(rank->numa_node));
    if (*rank->nic)
        json_object_set_new(out, "nic", json_of_text(rank->nic));
}

static bool same_gpu(const struct binding_input *input, int a, int b)
{
    return a == b ||
           (*input->identities[a] && strcmp(input->identities[a], input->identities[b]) == 0);
}

static json_t *list_slots(const struct binding_input *input, const struct placement *placement)
{
    json_t *slots = json_array();
    int *taken = must_calloc(input->place.gpu_count, sizeof(int));
    size_t count = 0;
    for (size_t r = 0; r < placement->rank_count; r++) {
        const struct place_rank *rank = &placement->ranks[r];
        int first = input->place.fixed_gpus ? input->place.ranks[r].first_gpu : 0;
        for (size_t i = 0; i < rank->gpu_count; i++) {
            int gpu = rank->gpus[i];
            size_t seen = 0;
            while (seen < count && !same_gpu(input, taken[seen], gpu))
                seen++;
            if (seen < count)
                continue;
            taken[count++] = gpu;
            json_array_append_new(slots, json_pack("{sI si ss}", "rank",
                                                   (json_int_t)input->ranks[r], "ordinal",
                                                   gpu - first, "pci", input->place.gpu_pci[gpu]));
        }
    }
    free(taken);
    return slots;
}

json_t *binding_decide(const struct machine *machine, const struct binding_input *input)
{
    struct placement placement =
        place_ranks(input->mode == BIND_NONE ? NULL : machine, &input->place);
    json_t *ranks = json_array();
    json_t *shared = input->place.fixed_gpus ? NULL : shared_list(input, &placement);
    for (size_t r = 0; r < placement.rank_count; r++) {
        json_t *rank =
            json_pack("{sI si}", "rank", (json_int_t)input->ranks[r], "local_rank", (int)r);
        if (placement.ranks[r].gpu_count > 0)
            describe_gpus(input, &placement, r, shared, rank);
        describe_cpus(&placement.ranks[r], rank);
        json_array_append_new(ranks, rank);
    }
    json_t *result = json_pack("{so so}", "ranks", ranks, "slots", list_slots(input, &placement));
    json_decref(shared);
    placement_clear(&placement);
    return result;
}

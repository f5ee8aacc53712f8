/* test_binding.c - each task's GPU list and LOCAL_RANK, and who checks which GPU. */
#include "agent/node/binding.h"
#include "tests/unit/table.h"
#include "tests/unit/test_place_machine.h"

enum { MOST = 12 };

struct node {
    size_t ranks, gpus;
    enum bind_mode mode;
    bool fixed_gpus, keep_all_visible, fixed_cpus;
    bool mig;                /* the entries are "MIG-n", and the driver shows only the first */
    const char *const *cpus; /* by rank; NULL for none */
};

/* GPU n has the entry "GPU-n", and a task with a list of its own has an equal share of them. */
static struct inventory decide(const struct machine *machine, const struct node *node)
{
    struct strlist entries = {0}, addresses = {0};
    struct place_rank_input tasks[MOST];
    long ranks[MOST];
    for (size_t gpu = 0; gpu < node->gpus; gpu++) {
        char address[PCI_TEXT_SIZE];
        generated_gpu_address(gpu, address);
        strlist_add(&addresses, node->mig && gpu > 0 ? "" : address);
        strlist_addf(&entries, "%s-%zu", node->mig ? "MIG" : "GPU", gpu);
    }
    for (size_t r = 0; r < node->ranks; r++) {
        int share = (int)(node->gpus / node->ranks);
        tasks[r] =
            (struct place_rank_input){node->cpus ? node->cpus[r] : "", (int)r * share, share};
        ranks[r] = 10 + (long)r;
    }
    struct binding_input input = {
        .place = {tasks, node->ranks, (const char *const *)addresses.items, node->gpus,
                  node->fixed_cpus, node->fixed_gpus},
        .ranks = ranks,
        .entries = entries.items,
        .identities = entries.items,
        .mode = node->mode,
        .keep_all_visible = node->keep_all_visible,
    };
    struct inventory result = binding_decide(machine, &input);
    strlist_clear(&entries);
    strlist_clear(&addresses);
    return result;
}

static void lists_follow_the_mode_and_the_counts(void **state)
{
    (void)state;
    static const struct {
        struct node node;
        const char *lists; /* LOCAL_RANK:list, which is empty if Slurm's stays */
        const char *slots; /* rank/ordinal */
    } rows[] = {
        {{.ranks = 2}, "0: 1:", ""},
        {{.ranks = 2, .gpus = 2}, "0:GPU-0,GPU-1 1:GPU-0,GPU-1", "10/0 11/1"},
        {{.ranks = 3, .gpus = 1}, "0:GPU-0 1:GPU-0 2:GPU-0", "10/0"},
        {{.ranks = 2, .gpus = 3}, "0:GPU-0,GPU-1,GPU-2 1:GPU-0,GPU-1,GPU-2", "10/0 11/1 11/2"},
        {{.ranks = 2, .gpus = 4}, "0:GPU-0,GPU-1 1:GPU-2,GPU-3", "10/0 10/1 11/2 11/3"},
        {{.ranks = 3, .gpus = 6},
         "0:GPU-0,GPU-1 0:GPU-2,GPU-3 0:GPU-4,GPU-5",
         "10/0 10/1 11/2 11/3 12/4 12/5"},
        {{.ranks = 2, .gpus = 4, .keep_all_visible = true},
         "0:GPU-0,GPU-2,GPU-1,GPU-3 1:GPU-0,GPU-2,GPU-1,GPU-3",
         "10/0 10/1 11/2 11/3"},
        {{.ranks = 2, .gpus = 2, .mode = BIND_SINGLE}, "0:GPU-0 0:GPU-1", "10/0 11/1"},
        {{.ranks = 3, .gpus = 2, .mode = BIND_SINGLE}, "0:GPU-0 0:GPU-1 0:GPU-0", "10/0 11/1"},
        {{.ranks = 2, .gpus = 2, .mig = true}, "0:MIG-0 0:MIG-1", "10/0 11/1"},
        {{.ranks = 2, .gpus = 2, .mode = BIND_NONE}, "0: 1:", "10/0 11/1"},
        {{.ranks = 2, .gpus = 2, .fixed_gpus = true}, "0: 0:", "10/0 11/0"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct inventory result = decide(NULL, &rows[i].node);
        struct strlist lists = {0}, slots = {0};
        for (const struct binding *rank = result.ranks; rank < result.ranks + result.rank_count;
             rank++)
            strlist_addf(&lists, "%d:%s", rank->local_rank, rank->visible ? rank->visible : "");
        for (size_t k = 0; k < result.slot_count; k++)
            strlist_addf(&slots, "%d/%d", result.slots[k].rank, result.slots[k].ordinal);
        assert_row_list("the lists", &lists, rows[i].lists);
        assert_row_list(rows[i].lists, &slots, rows[i].slots);
        wire_clear(&inventory_type, &result);
    }
}

static size_t draw(size_t below)
{
    static uint64_t seed = 20240229;
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (size_t)(seed >> 33) % below;
}

/* Returns the GPU at entry LOCAL_RANK, having made sure that it is the rank's own, and that the
 * list holds only the step's GPUs, once each. */
static long own_gpu(const struct binding *rank, const struct node *node)
{
    struct strlist list = {0};
    strlist_split(&list, rank->visible, ",");
    assert_int_equal(list.count, node->mode == BIND_SINGLE ? 1 : node->gpus);
    long own = -1, gpu;
    unsigned seen = 0;
    for (size_t i = 0; i < list.count; i++) {
        assert_true(text_to_long(text_after(list.items[i], "GPU-"), 0, (long)node->gpus - 1, &gpu));
        assert_false(seen >> gpu & 1);
        seen |= 1u << gpu;
        if ((int)i == rank->local_rank)
            own = gpu;
    }
    assert_true(own >= 0);
    char address[PCI_TEXT_SIZE];
    generated_gpu_address((size_t)own, address);
    assert_string_equal(rank->gpus.items[0], address);
    strlist_clear(&list);
    return own;
}

static void entry_local_rank_is_always_the_ranks_own_gpu(void **state)
{
    (void)state;
    int reordered = 0;
    for (int trial = 0; trial < 2000; trial++) {
        struct strlist cpus = {0};
        struct text homes = {0};
        struct node node = {.ranks = 1 + draw(MOST / 2), .fixed_cpus = draw(2)};
        node.gpus = node.ranks + draw(node.ranks);
        node.mode = draw(4) ? BIND_AUTO : BIND_SINGLE;
        for (size_t gpu = 0; gpu < node.gpus; gpu++)
            text_printf(&homes, "%s%zu", gpu ? " " : "", draw(4));
        for (size_t r = 0; r < node.ranks; r++)
            strlist_addf(&cpus, "%zu", draw(16));
        node.cpus = (const char *const *)cpus.items;
        struct machine *machine =
            machine_generate(&(struct machine_shape){.cores = "4 4 4 4", .gpus = homes.data});

        struct inventory result = decide(machine, &node);
        long taken = 0;
        for (size_t r = 0; r < node.ranks; r++) {
            const struct binding *rank = &result.ranks[r];
            long gpu = own_gpu(rank, &node);
            assert_false(taken >> gpu & 1);
            taken |= 1L << gpu;
            reordered += gpu != (long)r;
            if (node.mode == BIND_AUTO)
                assert_string_equal(rank->visible, result.ranks[0].visible);
        }
        assert_int_equal(result.slot_count, node.gpus);
        wire_clear(&inventory_type, &result);
        machine_destroy(machine);
        strlist_clear(&cpus);
        free(homes.data);
    }
    assert_true(reordered > 1000); /* or the property would hold by default */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_follow_the_mode_and_the_counts),
        cmocka_unit_test(entry_local_rank_is_always_the_ranks_own_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* test_place.c - placement on generated machines, case by case. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "gpu_bind/cpuset.h"
#include "gpu_bind/place.h"
#include "tests/unit/test_place_machine.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

/* Expectations hold one word for each rank, "-" for nothing; NULL expects nothing in particular. */
struct example {
    const char *name;
    struct machine_shape machine; /* without `cores`, no machine is known */
    size_t ranks;
    const char *grant;     /* each task's CPUs; the last word serves for the remaining tasks */
    const char *addresses; /* the step's GPUs, "-" for unknown; by default all of the machine's */
    const char *held;      /* fixed GPUs: FIRST+COUNT for each task */
    bool fixed_cpus;
    const char *gpus, *cpus, *cores, *nodes, *nics;
};

/* clang-format off */
static const struct example examples[] = {
    {"each rank gets whole cores next to its GPU", {"4 4", 2, .gpus = "0 0 1 1"}, 4, "0-15",
     .gpus = "0 1 2 3", .cpus = "0-1,8-9 2-3,10-11 4-5,12-13 6-7,14-15", .cores = "2 2 2 2",
     .nodes = "0 0 1 1", .nics = "- - - -"},
    {"PCI order need not be NUMA order", {"2 2", .gpus = "1 0 1 0"}, 4, "0-3",
     .gpus = "0 1 2 3", .cpus = "2 0 3 1", .nodes = "1 0 1 0"},
    {"the tasks' CPUs together are the grant", {"4 4", .gpus = "1 0"}, 2, "1-2 5,7",
     .cpus = "5,7 1-2"},
    {"a grant far from the GPUs is still divided", {"4 4", .gpus = "0 0"}, 2, "4-7",
     .cpus = "4-5 6-7", .nodes = "1 1"},
    {"a lopsided grant stays even", {"4 4", .gpus = "0 1"}, 2, "3-6",
     .cpus = "3-4 5-6", .nodes = "0 1"},
    {"a spare core goes to the rank that it is near", {"2 3", .gpus = "0 1"}, 2, "0-4",
     .cpus = "0-1 2-4"},
    {"without GPUs shares follow the nodes", {.cores = "5 5"}, 4, "0-9",
     .gpus = "- - - -", .cpus = "0-2 3-4 5-7 8-9", .nodes = "0 0 1 1"},
    {"larger shares go where they fit", {.cores = "4 6"}, 4, "0-9", .cpus = "0-1 2-3 4-6 7-9"},
    {"a rank spread evenly over nodes prefers none", {"2 2", .gpus = "0 1"}, 1, "0-3",
     .gpus = "0,1", .cpus = "0-3", .nodes = "-"},
    {"partly granted cores are spread", {"4", .threads = 2}, 2, "0-5",
     .cpus = "0,2,4 1,3,5", .cores = "2 2"},
    {"a core is not split to even out threads", {"2", .threads = 2}, 2, "0-2", .cpus = "1 0,2"},
    {"threads are assigned when ranks outnumber cores", {"2", .threads = 2}, 3, "0-3",
     .cpus = "0,2 1 3", .cores = "1 1 1"},
    {"CPUs are left alone when ranks outnumber them", {"1 1", .gpus = "0 0 1"}, 3, "0-1",
     .gpus = "0 1 2", .cpus = "- - -", .cores = "2 2 2", .nodes = "0 0 1"},
    {"nodes without a GPU serve their own package", {"2 2 2 2", 1, 2, .gpus = "3 1"}, 2, "0-7",
     .cpus = "4-7 0-3", .nodes = "3 1"},
    {"a GPU on a node without CPUs uses its package", {"2 0 2 0", 1, 2, .gpus = "3 1"}, 2, "0-3",
     .cpus = "2-3 0-1", .nodes = "2 0"},
    {"GPUs local to a package get a sub-node each",
     {"2 2 2 2", 1, 2, .gpus = "2-3 2-3 0-1 0-1"}, 4, "0-7",
     .cpus = "4-5 6-7 0-1 2-3", .nodes = "2 3 0 1"},
    {"unusable memory is never preferred", {"2 2", .gpus = "0 1", .unusable = "1"}, 2, "0-3",
     .cpus = "0-1 2-3", .nodes = "0 -"},
    {"CPUs that the topology lacks are assigned too", {"1 1", .gpus = "1 0"}, 2, "0-1,40-43",
     .cpus = "1,40-41 0,42-43", .cores = "3 3", .nodes = "- -"},
    {"unreadable CPU lists leave CPUs alone", {"2", .gpus = "0 0"}, 2, "3-1 x",
     .gpus = "0 1", .cpus = "- -", .cores = "0 0", .nodes = "- -"},

    {"a rank's GPUs share a node", {"2 2", .gpus = "0 1 0 1"}, 2, "0-3",
     .gpus = "0,2 1,3", .cpus = "0-1 2-3"},
    {"a rank's GPUs share a switch", {"2", .gpus = "0a 0b 0b 0a"}, 2, "0-1", .gpus = "0,3 1,2"},
    {"the odd GPU out is left over", {"2 2 2", .gpus = "0 1 1 2 2"}, 2, "0-5", .gpus = "1,2 3,4"},
    {"of equal GPUs the last is left over", {"2 2", .gpus = "0 0 1 1"}, 3, "0-3", .gpus = "0 1 2"},
    {"a GPU far from the grant is left over", {"2 2", .gpus = "0 1 1"}, 2, "2-3", .gpus = "1 2"},
    {"ranks that share a GPU sit next to it", {"2 2", .gpus = "0 1"}, 4, "0-3",
     .gpus = "0 1 0 1", .cpus = "0 2 1 3"},
    {"slices of one GPU stay together", {"2 2", .gpus = "0 1"}, 2, "0-3",
     "0000:a1:00.0 0000:a0:00.0 0000:a1:00.0 0000:a0:00.0", .gpus = "0,2 1,3", .cpus = "2-3 0-1"},
    {"an unknown GPU takes what the known ones leave", {"2 2", .gpus = "0"}, 2, "0-3",
     "- 0000:a0:00.0", .gpus = "0 1", .cpus = "2-3 0-1"},
    {"absent and malformed addresses are unknown", {"2 2", .gpus = "1 1"}, 2, "0-3",
     "0000:a0:00.0x 0000:01:00.0 GPU-a0 :", .gpus = "0,1 2,3", .cpus = "0-1 2-3"},
    {"addresses may be long, short or upper case", {"1 1 1", .gpus = "2 0 1"}, 3, "0-2",
     "00000000:A0:00.0 A1:00.0 0000:a2:00.0", .cpus = "2 0 1"},

    {"fixed CPUs get the GPUs next to them", {"2 2", .gpus = "0 0 1 1"}, 4, "0 2 1 3",
     .fixed_cpus = true, .gpus = "0 2 1 3", .cpus = "- - - -", .cores = "1 1 1 1",
     .nodes = "0 1 0 1"},
    {"fixed CPUs that favour no GPU keep the order", {"2 2", .gpus = "1 0 1 0"}, 4, "0-3",
     .fixed_cpus = true, .gpus = "0 1 2 3"},
    {"fixed CPUs get whole groups", {"2 2", .gpus = "0 0 1 1"}, 2, "2-3 0-1",
     .fixed_cpus = true, .gpus = "2,3 0,1"},
    {"fixed CPUs may claim a spare GPU", {"2 2", .gpus = "0 0 1"}, 2, "0 2",
     .fixed_cpus = true, .gpus = "0 2"},
    {"fixed CPUs share the GPU next to them", {"2 2", .gpus = "0 1"}, 4, "2 0 3 1",
     .fixed_cpus = true, .gpus = "1 0 1 0"},
    {"fixed GPUs get the CPUs next to them", {"2 2", .gpus = "0 1 1"}, 2, "0-3",
     .held = "1+2 0+1", .gpus = "1,2 0", .cpus = "2-3 0-1"},
    {"fixed GPUs outside the list are dropped", {"3", .gpus = "0 0"}, 3, "0-2",
     .held = "1+5 2+1 -1+2", .gpus = "1 - -"},
    {"with both fixed only memory and NIC are chosen", {"2 2", .gpus = "0 1", .rdma = "0 1"}, 2,
     "2-3 0-1", .held = "0+1 1+1", .fixed_cpus = true,
     .gpus = "0 1", .cpus = "- -", .nodes = "1 0", .nics = "ib0 ib1"},

    {"the NIC behind the same switch wins", {"2", .gpus = "0a 0b", .rdma = "0 0b 0a"}, 2, "0-1",
     .nics = "ib2 ib1"},
    {"ranks are spread over equally near NICs", {"3 1", .gpus = "0 0 0", .rdma = "0 0 1"}, 3, "0-3",
     .nics = "ib0 ib1 ib0"},
    {"far RDMA beats near Ethernet", {"1 1", .gpus = "0", .rdma = "1", .ethernet = "0"}, 1, "0",
     .nics = "ib0"},
    {"without GPUs the NIC is near the CPUs", {"1 1", .ethernet = "1 0"}, 2, "0-1",
     .nics = "eth1 eth0"},

    {"without a machine GPUs are assigned in order", {0}, 2, "0-3", "- - - - -",
     .gpus = "0,1 2,3", .cpus = "- -", .cores = "0 0", .nodes = "- -", .nics = "- -"},
    {"without a machine GPUs are shared in order", {0}, 3, "0-3", "- -", .gpus = "0 1 0"},
    {"without a machine fixed GPUs stay", {0}, 2, "0-3", "- -", "1+1 0+1", .gpus = "1 0"},
};
/* clang-format on */

static struct strlist addresses_of(const struct example *example, const struct machine *machine)
{
    struct strlist addresses = {0};
    strlist_split(&addresses, example->addresses, " ");
    for (size_t i = 0; i < addresses.count; i++)
        if (addresses.items[i][0] == '-')
            addresses.items[i][0] = '\0';
    for (size_t i = 0; !example->addresses && machine && i < machine->device_count; i++) {
        char address[PCI_TEXT_SIZE];
        generated_gpu_address(i, address);
        if (machine->devices[i].kind == DEVICE_GPU)
            strlist_add(&addresses, address);
    }
    return addresses;
}

static struct placement place_example(const struct example *example)
{
    struct machine *machine = example->machine.cores ? machine_generate(&example->machine) : NULL;
    struct strlist addresses = addresses_of(example, machine), grant = {0}, held = {0};
    strlist_split(&grant, example->grant, " ");
    strlist_split(&held, example->held, " ");

    struct place_rank_input *ranks = must_calloc(example->ranks, sizeof *ranks);
    for (size_t rank = 0; rank < example->ranks; rank++) {
        ranks[rank].cpus = grant.items[rank < grant.count ? rank : grant.count - 1];
        if (rank < held.count) {
            char *count;
            ranks[rank].first_gpu = (int)strtol(held.items[rank], &count, 10);
            ranks[rank].gpu_count = (int)strtol(count, NULL, 10);
        }
    }
    struct place_input input = {
        .ranks = ranks,
        .rank_count = example->ranks,
        .gpu_pci = (const char *const *)addresses.items,
        .gpu_count = addresses.count,
        .fixed_cpus = example->fixed_cpus,
        .fixed_gpus = example->held != NULL,
    };
    struct placement placement = place_ranks(machine, &input);

    free(ranks);
    strlist_clear(&addresses);
    strlist_clear(&grant);
    strlist_clear(&held);
    machine_destroy(machine);
    return placement;
}

static void expect_words(struct strlist *words, const char *expected)
{
    char *joined = strlist_join(words, " ");
    if (expected)
        assert_string_equal(joined, expected);
    free(joined);
    strlist_clear(words);
}

static void places_as_the_example_says(void **state)
{
    const struct example *example = *state;
    struct placement placement = place_example(example);
    struct strlist gpus = {0}, cpus = {0}, cores = {0}, nodes = {0}, nics = {0};
    for (size_t rank = 0; rank < placement.rank_count; rank++) {
        const struct place_rank *placed = &placement.ranks[rank];
        struct text list = {0};
        for (size_t i = 0; i < placed->gpu_count; i++)
            text_printf(&list, "%s%d", i ? "," : "", placed->gpus[i]);
        strlist_add(&gpus, list.data ? list.data : "-");
        free(list.data);
        strlist_add(&cpus, placed->cpus ? placed->cpus : "-");
        strlist_addf(&cores, "%d", placed->cores);
        strlist_addf(&nodes, placed->numa_node == -1 ? "-" : "%d", placed->numa_node);
        strlist_add(&nics, placed->nic[0] ? placed->nic : "-");
    }
    expect_words(&gpus, example->gpus);
    expect_words(&cpus, example->cpus);
    expect_words(&cores, example->cores);
    expect_words(&nodes, example->nodes);
    expect_words(&nics, example->nics);
    placement_clear(&placement);
}

static void a_large_node_gets_a_core_for_each_rank(void **state)
{
    (void)state;
    static const struct example large = {
        .machine = {"32 32 32 32 32 32 32 32", 2, 4, .gpus = "7 6 5 4 3 2 1 0"},
        .ranks = 256,
        .grant = "0-511",
    };
    struct placement placement = place_example(&large);
    assert_int_equal(placement.rank_count, 256);
    for (size_t rank = 0; rank < placement.rank_count; rank++) {
        assert_int_equal(placement.ranks[rank].cores, 1);
        assert_int_equal(placement.ranks[rank].numa_node, 7 - rank % 8);
    }
    placement_clear(&placement);
}

static void cpu_lists_are_read_strictly(void **state)
{
    (void)state;
    static const char *const malformed[] = {"", "1,", ",1", "1-", "-1", "2-1", "1 2", "8192", NULL};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        hwloc_bitmap_t set = cpuset_create(malformed[i]);
        assert_int_equal(hwloc_bitmap_weight(set), 0);
        hwloc_bitmap_free(set);
    }
    hwloc_bitmap_t set = cpuset_create("8191,62-64,0,65,128");
    char *list = cpuset_format(set);
    hwloc_bitmap_free(set);
    assert_string_equal(list, "0,62-65,128,8191");
    free(list);
}

int main(void)
{
    enum { OTHER_TESTS = 2 };
    struct CMUnitTest tests[OTHER_TESTS + COUNT_OF(examples)] = {
        cmocka_unit_test(cpu_lists_are_read_strictly),
        cmocka_unit_test(a_large_node_gets_a_core_for_each_rank),
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        tests[OTHER_TESTS + i] = (struct CMUnitTest){
            .name = examples[i].name,
            .test_func = places_as_the_example_says,
            .initial_state = (void *)&examples[i],
        };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

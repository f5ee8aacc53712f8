/* plan.c - ddp-doctor plan: the placement of a step that is granted a whole machine. */
#include "tools/doctor/command.h"

#include "common/base/text.h"
#include "common/wire/json.h"
#include "gpu_bind/cpuset.h"
#include "gpu_bind/model.h"
#include "gpu_bind/place.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 4096, XML_HEAD_BYTES = 4096 };

enum { COLUMNS = 6 };

static const char usage[] =
    "Usage: ddp-doctor plan [--topology FILE.xml] [--ranks N] [--json]\n\n"
    "Shows where the ranks of a step would run if it had the whole machine.\n\n"
    "  --topology FILE.xml  another machine, as `lstopo FILE.xml` describes it\n"
    "  --ranks N            ranks on the machine; by default one per GPU\n"
    "  --json               print JSON instead of a table\n";

struct request {
    const char *topology;
    long ranks; /* 0 for one per GPU */
    bool json;
    bool help;
};

struct plan {
    struct strlist gpus; /* PCI addresses, in order */
    char *cpus;          /* all of the machine's */
    struct placement placement;
    struct strlist notes;
};

static int parse_arguments(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"topology", required_argument, NULL, 't'},
        {"ranks", required_argument, NULL, 'n'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 't':
            request->topology = optarg;
            break;
        case 'n':
            if (!text_to_long(optarg, 1, MAX_RANKS, &request->ranks))
                return doctor_refuse("--ranks takes a number from 1 to %d, not '%s'", MAX_RANKS,
                                     optarg);
            break;
        case 'j':
            request->json = true;
            break;
        case 'h':
            request->help = true;
            break;
        default:
            return doctor_refuse_option(option, argv);
        }
    }
    if (optind < argc)
        return doctor_refuse("unexpected argument %s; name a file with --topology", argv[optind]);
    return 0;
}

static void list_resources(const struct machine *machine, struct plan *plan)
{
    for (enum vendor_id vendor = 0; vendor < VENDOR_COUNT && !plan->gpus.count; vendor++)
        machine_list_gpus(machine, vendor, &plan->gpus);
    hwloc_bitmap_t cpus = cpuset_create(NULL);
    for (size_t i = 0; i < machine->cpu_count; i++)
        if (machine->cpus[i].allowed)
            hwloc_bitmap_set(cpus, machine->cpus[i].os_index);
    plan->cpus = cpuset_format(cpus);
    hwloc_bitmap_free(cpus);
}

static void add_notes(struct plan *plan)
{
    size_t ranks = plan->placement.rank_count, gpus = plan->gpus.count;
    if (gpus == 0)
        strlist_add(&plan->notes,
                    "the topology has no GPU of NVIDIA's or AMD's, so only CPUs are placed");
    else if (ranks > gpus)
        strlist_addf(&plan->notes, "%zu ranks share %zu GPU%s", ranks, gpus,
                     text_plural((long)gpus));
    else if (gpus % ranks != 0)
        strlist_addf(&plan->notes, "%zu ranks leave %zu of the %zu GPUs unused", ranks,
                     gpus % ranks, gpus);
    if (!plan->placement.ranks[0].cpus)
        strlist_add(&plan->notes, "there are more ranks than CPUs, so no rank is bound");
}

static struct plan make_plan(const struct machine *machine, size_t rank_count)
{
    struct plan plan = {0};
    list_resources(machine, &plan);
    if (rank_count == 0)
        rank_count = plan.gpus.count ? plan.gpus.count : 1;

    struct place_rank_input *ranks = must_calloc(rank_count, sizeof *ranks);
    for (size_t rank = 0; rank < rank_count; rank++)
        ranks[rank].cpus = plan.cpus;
    struct place_input input = {
        .ranks = ranks,
        .rank_count = rank_count,
        .gpu_pci = (const char *const *)plan.gpus.items,
        .gpu_count = plan.gpus.count,
    };
    plan.placement = place_ranks(machine, &input);
    free(ranks);
    add_notes(&plan);
    return plan;
}

static struct strlist gpus_of(const struct plan *plan, const struct place_rank *placed)
{
    struct strlist gpus = {0};
    for (size_t i = 0; i < placed->gpu_count && plan->gpus.items; i++)
        strlist_add(&gpus, plan->gpus.items[placed->gpus[i]]);
    return gpus;
}

static const char *cpus_of(const struct plan *plan, const struct place_rank *placed)
{
    return placed->cpus ? placed->cpus : plan->cpus;
}

static json_t *rank_as_json(const struct plan *plan, size_t rank)
{
    const struct place_rank *placed = &plan->placement.ranks[rank];
    struct strlist gpus = gpus_of(plan, placed);
    json_t *entry = json_object();
    json_object_set_new(entry, "rank", json_integer((json_int_t)rank));
    json_object_set_new(entry, "gpu_pci", gpus.count ? json_of_text(gpus.items[0]) : json_null());
    json_object_set_new(entry, "gpus", json_of_strlist(&gpus));
    json_object_set_new(entry, "numa_node",
                        placed->numa_node >= 0 ? json_integer(placed->numa_node) : json_null());
    json_object_set_new(entry, "cores", json_integer(placed->cores));
    json_object_set_new(entry, "cpus", json_of_text(cpus_of(plan, placed)));
    json_object_set_new(entry, "nic", placed->nic[0] ? json_of_text(placed->nic) : json_null());
    strlist_clear(&gpus);
    return entry;
}

static void print_json(const struct plan *plan)
{
    json_t *ranks = json_array();
    for (size_t rank = 0; rank < plan->placement.rank_count; rank++)
        json_array_append_new(ranks, rank_as_json(plan, rank));
    doctor_print_json(json_pack("{so so}", "ranks", ranks, "notes", json_of_strlist(&plan->notes)));
}

static void add_row(const struct plan *plan, size_t rank, struct strlist *cells)
{
    const struct place_rank *placed = &plan->placement.ranks[rank];
    struct strlist gpus = gpus_of(plan, placed);
    char *addresses = strlist_join(&gpus, ",");
    strlist_addf(cells, "%zu", rank);
    strlist_add(cells, gpus.count ? addresses : "-");
    if (placed->numa_node >= 0)
        strlist_addf(cells, "%d", placed->numa_node);
    else
        strlist_add(cells, "-");
    strlist_addf(cells, "%d", placed->cores);
    strlist_add(cells, cpus_of(plan, placed));
    strlist_add(cells, placed->nic[0] ? placed->nic : "-");
    free(addresses);
    strlist_clear(&gpus);
}

static void print_table(const struct plan *plan)
{
    struct strlist cells = {0};
    strlist_split(&cells, "RANK GPU NUMA CORES CPUS NIC", " ");
    for (size_t rank = 0; rank < plan->placement.rank_count; rank++)
        add_row(plan, rank, &cells);

    doctor_print_table(&cells, COLUMNS);
    strlist_clear(&cells);
    for (size_t i = 0; i < plan->notes.count; i++)
        printf("note: %s\n", plan->notes.items[i]);
}

/* Two other kinds of XML are easily taken for one that this hwloc reads. */
static int refuse_topology(const char *path, const char *error)
{
    char *text = path ? text_read_file(path, XML_HEAD_BYTES) : NULL;
    const char *root = text ? strstr(text, "<topology version=") : NULL;
    long major = root ? strtol(root + strlen("<topology version=") + 1, NULL, 10) : 0;
    bool of_nccl = text && (strstr(text, "<system version=") || strstr(text, "<graphs version="));
    free(text);
    if (of_nccl)
        return doctor_refuse("%s: it is NCCL's XML; for hwloc's, run `lstopo machine.xml` on that "
                             "machine",
                             error);
    if (major > HWLOC_VERSION_MAJOR)
        return doctor_refuse("%s: hwloc %ld wrote it; with that lstopo, run `lstopo -i %s "
                             "--export-xml-flags v2 machine.xml`",
                             error, major, path);
    return doctor_refuse("%s", error);
}

int doctor_plan(int argc, char **argv)
{
    struct request request = {0};
    int status = parse_arguments(argc, argv, &request);
    if (status != 0)
        return status;
    if (request.help) {
        fputs(usage, stdout);
        return 0;
    }

    char error[1024];
    struct machine *machine = machine_load(request.topology, true, error, sizeof error);
    if (!machine)
        return refuse_topology(request.topology, error);

    struct plan plan = make_plan(machine, (size_t)request.ranks);
    if (request.json)
        print_json(&plan);
    else
        print_table(&plan);

    placement_clear(&plan.placement);
    strlist_clear(&plan.gpus);
    strlist_clear(&plan.notes);
    free(plan.cpus);
    machine_destroy(machine);
    return 0;
}

/* floors.c - suggest a value for min_busbw, from the reports of healthy steps.
 *
 * Rates are comparable only among steps of one partition, GPU model and number of GPUs a node, so
 * each such group has a floor of its own: half its lowest rate, which leaves room for other traffic
 * and for nodes that no report has seen. The setting holds one floor for all steps of a partition,
 * so it takes the lowest of the partition's groups. */
#include "tools/doctor/floors.h"

#include "common/base/text.h"
#include "tools/doctor/command.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARE_OF_LOWEST 0.5
/* Outside these, a number is no rate of a network. */
#define LEAST_GBPS 1e-4
#define MOST_GBPS 1e6

enum { COLUMNS = 7, FEW_REPORTS = 10 };

struct floor_group {
    char *partition; /* or "" */
    char *gpu_name;  /* or "" */
    int gpus;        /* of the node that has most */
    int reports;
    double lowest, highest;
};

static const char *level_of(int gpus)
{
    return gpus ? "nccl" : "host";
}

static int most_gpus(const struct report *report)
{
    int most = 0;
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i].gpus > most)
            most = report->nodes[i].gpus;
    return most;
}

/* 0 unless the level ran in this very step, and passed. */
static double pair_rate(const struct report *report, const char *level)
{
    for (size_t i = 0; i < report->check_count; i++)
        if (strcmp(report->checks[i].name, level) == 0 && report->checks[i].status == CHECK_PASS)
            return report->checks[i].pair_gbps;
    return 0;
}

/* The name must not be able to add anything else to the line that the administrator pastes. */
static bool fits_setting(const char *partition)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.";
    return partition[strspn(partition, allowed)] == '\0';
}

static int compare_groups(const void *left, const void *right)
{
    const struct floor_group *a = left, *b = right;
    int order = strcmp(a->partition, b->partition);
    if (order == 0)
        order = strcmp(a->gpu_name, b->gpu_name);
    return order ? order : a->gpus - b->gpus;
}

/* Takes over the strings. The groups stay sorted. */
static void merge(struct floors *floors, struct floor_group step)
{
    struct floor_group *group =
        floors->count ? bsearch(&step, floors->groups, floors->count, sizeof(step), compare_groups)
                      : NULL;
    if (!group) {
        floors->groups = must_grow(floors->groups, floors->count, sizeof(step));
        floors->groups[floors->count++] = step;
        qsort(floors->groups, floors->count, sizeof(step), compare_groups);
        return;
    }
    group->reports++;
    group->lowest = fmin(group->lowest, step.lowest);
    group->highest = fmax(group->highest, step.highest);
    free(step.partition);
    free(step.gpu_name);
}

void floors_add(struct floors *floors, const struct report *report)
{
    const char *partition = report->partition, *gpu_name = report->software.gpu_name;
    int gpus = most_gpus(report);
    double rate = pair_rate(report, level_of(gpus));
    if (report->verdict != VERDICT_PASS || rate < LEAST_GBPS || rate > MOST_GBPS ||
        !fits_setting(partition))
        return;
    merge(floors, (struct floor_group){.partition = must_strdup(partition),
                                       .gpu_name = text_make_printable(must_strdup(gpu_name)),
                                       .gpus = gpus,
                                       .reports = 1,
                                       .lowest = rate,
                                       .highest = rate});
}

/* Rounded down to two digits, and without an exponent, which the setting does not take. */
static void append_floor(struct text *text, double lowest)
{
    double exact = lowest * SHARE_OF_LOWEST;
    int decimals = 1 - (int)floor(log10(exact));
    double unit = pow(10, -decimals);
    text_printf(text, "%.*f", decimals > 0 ? decimals : 0, floor(exact / unit + 1e-9) * unit);
}

struct suggestion {
    struct text setting;
    int reports;
    bool thin; /* some partition has few reports */
};

static struct suggestion suggest(const struct floors *floors)
{
    struct suggestion result = {0};
    const struct floor_group *group = floors->groups, *end = group + floors->count;
    /* A floor without a name would also bind the partitions that nothing was measured in. */
    while (*end[-1].partition && !*group->partition)
        group++;
    while (group < end) {
        const char *partition = group->partition;
        double lowest = group->lowest;
        int reports = 0;
        for (; group < end && strcmp(group->partition, partition) == 0; group++) {
            lowest = fmin(lowest, group->lowest);
            reports += group->reports;
        }
        text_printf(&result.setting, "%s%s%s", result.reports ? "," : "", partition,
                    *partition ? ":" : "");
        append_floor(&result.setting, lowest);
        result.reports += reports;
        result.thin |= reports < FEW_REPORTS;
    }
    return result;
}

static json_t *group_to_json(const struct floor_group *group)
{
    return json_pack("{ss? ss ss? si si sf sf}", "partition",
                     *group->partition ? group->partition : NULL, "level", level_of(group->gpus),
                     "gpu_name", *group->gpu_name ? group->gpu_name : NULL, "gpus", group->gpus,
                     "reports", group->reports, "lowest_gbps", group->lowest, "highest_gbps",
                     group->highest);
}

json_t *floors_to_json(const struct floors *floors)
{
    if (floors->count == 0)
        return NULL;
    struct suggestion suggestion = suggest(floors);
    json_t *groups = json_array();
    for (size_t i = 0; i < floors->count; i++)
        json_array_append_new(groups, group_to_json(&floors->groups[i]));
    json_t *result = json_pack("{ss si so}", "min_busbw", suggestion.setting.data, "reports",
                               suggestion.reports, "groups", groups);
    free(suggestion.setting.data);
    return result;
}

static void add_row(const struct floor_group *group, struct strlist *cells)
{
    struct text own_floor = {0};
    append_floor(&own_floor, group->lowest);
    strlist_add(cells, *group->partition ? group->partition : "-");
    strlist_add(cells, level_of(group->gpus));
    strlist_addf(cells, "%d", group->reports);
    strlist_addf(cells, "%.4g", group->lowest);
    strlist_addf(cells, "%.4g", group->highest);
    strlist_add(cells, own_floor.data);
    if (group->gpus)
        strlist_addf(cells, "%d x %s", group->gpus, *group->gpu_name ? group->gpu_name : "GPU");
    else
        strlist_add(cells, "-");
    free(own_floor.data);
}

void floors_print(const struct floors *floors)
{
    if (floors->count == 0)
        return;
    struct strlist cells = {0};
    strlist_split(&cells, "PARTITION LEVEL REPORTS LOWEST HIGHEST FLOOR GPUS", " ");
    for (size_t i = 0; i < floors->count; i++)
        add_row(&floors->groups[i], &cells);
    puts("\nRates between pairs of nodes in healthy steps, in GB/s:");
    doctor_print_table(&cells, COLUMNS);
    strlist_clear(&cells);

    struct suggestion suggestion = suggest(floors);
    printf("\nSuggested for plugstack.conf, from %d report%s: min_busbw=%s\n", suggestion.reports,
           text_plural(suggestion.reports), suggestion.setting.data);
    puts("That is half a partition's lowest rate, since its floor holds for all its steps.");
    if (suggestion.thin)
        printf("A floor here rests on fewer than %d reports: collect more before you set it.\n",
               FEW_REPORTS);
    free(suggestion.setting.data);
}

void floors_clear(struct floors *floors)
{
    for (size_t i = 0; i < floors->count; i++) {
        free(floors->groups[i].partition);
        free(floors->groups[i].gpu_name);
    }
    free(floors->groups);
    *floors = (struct floors){0};
}

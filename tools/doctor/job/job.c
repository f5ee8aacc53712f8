/* job.c - ddp-doctor job: why is this running job stuck? */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/status.h"
#include "common/wire/json.h"
#include "tools/doctor/command.h"
#include "tools/doctor/job/judge.h"
#include "tools/doctor/job/on_node.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum { USUAL_SECONDS = 20, MOST_SECONDS = 600, COLUMNS = 6, MOST_ROWS = 24, STATUS_RANK = 1 };

static const char usage[] =
    "Usage: ddp-doctor job [OPTION]... JOB[.STEP]\n\n"
    "Says why a running job of yours is stuck, and leaves it running. It tests the links between\n"
    "the step's nodes, and compares its ranks: their state, their use of CPUs and GPUs, and\n"
    "their Python stacks if py-spy is installed.\n"
    "Without a step, it takes the job's largest.\n\n"
    "  --timeout SECONDS  how long all of it may take, from 20 to 600 (20)\n"
    "  --ras              also ask NCCL's status service which rank is behind. This can crash the\n"
    "                     job while it makes a communicator, in NCCL 2.24 to 2.29 at least\n"
    "  --json             print JSON, with what was seen of each rank\n\n"
    "Exit status: 0 it makes progress; 1 it does not, or a rank stands out; 75 a node, link\n"
    "or GPU does; 78 the job could not be examined.\n";

static const char *state_of(const struct seen_rank *rank)
{
    if (rank->state == PROC_STOPPED)
        return "stopped";
    if (rank->state == PROC_TRACED)
        return "traced";
    if (rank->state == PROC_IN_KERNEL)
        return "stuck";
    if (rank->activity != ACTIVITY_ASLEEP)
        return "running";
    return "asleep";
}

static bool look_alike(const struct seen_rank *one, const struct seen_rank *other, bool stacks)
{
    return strcmp(state_of(one), state_of(other)) == 0 && rank_same_place(one, other, stacks) &&
           (rank_use(one, false) == USE_IDLE) == (rank_use(other, false) == USE_IDLE) &&
           (rank_use(one, true) == USE_IDLE) == (rank_use(other, true) == USE_IDLE);
}

static void add_row(const struct rank_group *group, bool stacks, struct strlist *cells)
{
    const char *place = rank_place(group->items[0].seen, stacks);
    char *texts[] = {group_ranks(group),
                     group_nodes(group),
                     must_strdup(state_of(group->items[0].seen)),
                     group_use(group, false),
                     group_use(group, true),
                     must_format("%s%s",
                                 !*place  ? "-"
                                 : stacks ? ""
                                          : "kernel: ",
                                 place)};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        strlist_add(cells, text_make_printable(texts[i]));
        free(texts[i]);
    }
}

/* A row for each set of ranks that look alike. */
static void print_ranks(const struct judgement *judgement)
{
    struct rank_group rows[MOST_ROWS] = {0};
    struct strlist cells = {0};
    size_t left_out = 0;
    for (size_t i = 0; i < judgement->scene.live.count; i++) {
        size_t row = 0;
        while (row < MOST_ROWS && rows[row].count > 0 &&
               !look_alike(rows[row].items[0].seen, judgement->scene.live.items[i].seen,
                           judgement->scene.stacks))
            row++;
        if (row < MOST_ROWS)
            group_add(&rows[row], judgement->scene.live.items[i]);
        else
            left_out++;
    }
    strlist_split(&cells, "RANKS NODES STATE CPU GPU WHERE", " ");
    for (size_t row = 0; row < MOST_ROWS && rows[row].count > 0; row++) {
        add_row(&rows[row], judgement->scene.stacks, &cells);
        free(rows[row].items);
    }
    putchar('\n');
    doctor_print_table(&cells, COLUMNS);
    if (left_out)
        printf("and %zu more, which --json lists\n", left_out);
    strlist_clear(&cells);
}

static void print_text(const struct target *target, const struct visit *visit,
                       const struct judgement *judgement)
{
    char *nodes = hostlist_compress(&target->nodes);
    printf("step %s.%s (%s): %ld task%s on %s\n", target->job, target->step, target->name,
           target->tasks, text_plural(target->tasks), nodes);
    free(nodes);
    if (judgement->scene.live.count > 0)
        print_ranks(judgement);
    putchar('\n');
    if (judgement->findings.count == 0 && judgement->scene.live.count > 0)
        printf("ok: no rank stood out in %d s%s\n", WATCH_SECONDS,
               visit->links_tested ? ", and the host links work" : "");
    doctor_print_findings(&judgement->findings, &judgement->notes);
}

static void print_json(const struct target *target, const struct visit *visit,
                       const struct judgement *judgement)
{
    json_t *ranks = json_array();
    for (size_t i = 0; i < judgement->scene.live.count; i++) {
        const struct placed_rank *rank = &judgement->scene.live.items[i];
        const struct seen_rank *seen = rank->seen;
        json_array_append_new(
            ranks, json_pack("{sI so si ss sf so so}", "rank", (json_int_t)seen->rank, "node",
                             json_of_text(rank->node), "pid", seen->pid, "state", state_of(seen),
                             "cpu_percent", 100 * seen->cpu, "gpu_percent",
                             seen->gpu < 0 ? json_null() : json_integer(seen->gpu), "where",
                             json_of_text(rank_place(seen, judgement->scene.stacks))));
    }
    doctor_print_json(json_pack("{ss ss sb so so so}", "job", target->job, "step", target->step,
                                "links_tested", visit->links_tested, "findings",
                                findings_to_json(&judgement->findings), "ranks", ranks, "notes",
                                json_of_strlist(&judgement->notes)));
}

static void add_notes(const struct target *target, const struct visit *visit, struct strlist *notes)
{
    if (visit->links_error)
        strlist_addf(notes, "the links were not tested: %s", visit->links_error);
    if (visit->without_gpus)
        strlist_add(notes, "Slurm gave our step no GPUs, so they may have been out of its sight");
    if (target->steps.count > 1) {
        char *steps = strlist_join(&target->steps, ", ");
        strlist_addf(notes, "the job runs the steps %s; name one to look at it", steps);
        free(steps);
    }
}

static int status_of(const struct judgement *judgement)
{
    const struct findings *findings = &judgement->findings;
    bool hardware = findings_errors(findings, 0) > 0;
    for (size_t i = 0; i < findings->count; i++)
        hardware |= findings->items[i]->exclude.count > 0;
    if (hardware)
        return STATUS_FAULT;
    if (findings->count)
        return STATUS_RANK;
    return 0;
}

static int examine_job(const char *wanted, double seconds, bool ras, bool json)
{
    struct target target;
    struct visit visit = {0};
    struct judgement judgement = {0};
    double started = clock_awake();
    doctor_leave_job();
    int status = target_find(wanted, started + seconds / 4, &target);
    if (status == 0)
        status = visit_step(&target, started, seconds, ras, &visit);
    if (status == 0) {
        judge_step(&target, &visit, &judgement);
        add_notes(&target, &visit, &judgement.notes);
        (json ? print_json : print_text)(&target, &visit, &judgement);
        status = status_of(&judgement);
    }
    if (status == 0 && judgement.scene.live.count == 0)
        status = doctor_refuse("no process of step %s.%s was found", target.job, target.step);
    judgement_clear(&judgement);
    visit_clear(&visit);
    target_clear(&target);
    return status;
}

int doctor_job(int argc, char **argv)
{
    static const struct option options[] = {
        {"timeout", required_argument, NULL, 't'},
        {"json", no_argument, NULL, 'j'},
        {"on-node", required_argument, NULL, 'n'}, /* an agent, and its seconds */
        {"ras", no_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    long seconds = USUAL_SECONDS;
    bool json = false, on_node = false, ras = false;
    catalogue_reader = READER_SLURM_USER;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == 'h') {
            fputs(usage, stdout);
            return 0;
        }
        if (option == ':' || option == '?')
            return doctor_refuse_option(option, argv);
        json |= option == 'j';
        on_node |= option == 'n';
        ras |= option == 'r';
        if ((option == 't' || option == 'n') &&
            !text_to_long(optarg, on_node ? 1 : USUAL_SECONDS, MOST_SECONDS, &seconds))
            return doctor_refuse("--timeout takes a number of seconds from %d to %d, not '%s'",
                                 USUAL_SECONDS, MOST_SECONDS, optarg);
    }
    if (argc - optind != 1)
        return doctor_refuse("name one job or step, as in ddp-doctor job 123 or 123.0");
    return on_node ? on_node_run(argv[optind], (double)seconds, ras)
                   : examine_job(argv[optind], (double)seconds, ras, json);
}

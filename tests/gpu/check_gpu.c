/* check_gpu.c - run the GPU levels on whatever GPUs this machine has.
 *
 * Usage: ddp-check-gpu [PROBE]. By default the probe is the ddp-gpu-probe next to this program. */
#include "agent/watch/taps.h"
#include "tests/gpu/local_step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_SKIPPED = 77, TIMEOUT_SECONDS = 180 };

struct score {
    int passed, failed, skipped;
    bool simulated;
};

/* Each GPU flips a bit of its own data as it opens, and tells whether its verify kernel saw it. */
static void count_caught_flips(const struct local_step *step, const struct probe_call *call)
{
    for (size_t i = 0; !call->restart && i < call->reply.gpu_count; i++)
        *(size_t *)step->context += call->reply.gpus[i].caught_flip;
}

static void show_level(struct score *score, const char *name, const struct check_result *result)
{
    if (result->status == CHECK_SKIPPED) {
        score->skipped++;
        printf("  %-12s skipped: %s\n", name, result->reason);
        return;
    }
    bool failed = result->status == CHECK_FAIL;
    score->failed += failed;
    score->passed += !failed;
    printf("  %-12s %s", name, failed ? "FAILED" : "ok");
    if (!score->simulated)
        printf(", %.2f s", result->seconds);
    if (!score->simulated && result->busbw_gbps > 0)
        printf(", %.3g GB/s", result->busbw_gbps);
    putchar('\n');
}

static void check(struct score *score, const char *title, struct local_step step)
{
    size_t caught = 0;
    step.timeout = TIMEOUT_SECONDS;
    step.after_call = count_caught_flips;
    step.context = &caught;
    printf("%s\n", title);
    local_step_run(&step);

    struct check_result flip = step.results[LEVEL_GPU];
    if (flip.status != CHECK_SKIPPED)
        flip.status = caught == step.nodes * step.gpus ? CHECK_PASS : CHECK_FAIL;
    show_level(score, "each GPU", &step.results[LEVEL_GPU]);
    show_level(score, "flipped bit", &flip);
    show_level(score, "peer memory", &step.results[LEVEL_PEER]);
    show_level(score, "NCCL", &step.results[LEVEL_NCCL]);
    for (size_t i = 0; i < step.findings.count; i++)
        printf("  %s: %s\n", step.findings.items[i]->kind, step.findings.items[i]->message);
    local_step_clear(&step);
}

/* The most collectives that either probe's tap has recorded, before some request. */
static void read_tap(const struct local_step *step, const struct probe_call *call, pid_t probe)
{
    (void)call;
    struct tap tap = tap_open(probe);
    long *most = step->context;
    for (size_t i = 0; tap.page && i < TAP_COMMS; i++)
        if (tap.page->comms[i].hash && !tap.page->comms[i].graphed &&
            (long)tap.page->comms[i].count > *most)
            *most = (long)tap.page->comms[i].count;
    tap_close(&tap);
}

/* The tap lies beside the probe, or in the build's folder below it. */
static void check_tap(struct score *score, const char *probe)
{
    long collectives = 0;
    struct local_step step = {probe, .nodes = 2, .gpus = 1, .gpus_per_task = 1};
    step.timeout = TIMEOUT_SECONDS;
    step.before_call = read_tap;
    step.context = &collectives;
    char *path = process_installed(probe, TAP_LIBRARY);
    if (access(path, R_OK) != 0) {
        free(path);
        path = must_format("%.*stap/" TAP_LIBRARY, (int)(basename(probe) - probe), probe);
    }
    setenv(TAP_VARIABLE, path, 1);
    puts("The first GPU as two nodes, with the tap");
    local_step_run(&step);
    unsetenv(TAP_VARIABLE);

    struct check_result result = {.status = step.results[LEVEL_NCCL].status};
    if (score->simulated && collectives == 0) {
        result = (struct check_result){CHECK_SKIPPED, .reason = "the stand-in loads no profiler"};
    } else if (result.status != CHECK_SKIPPED && collectives == 0) {
        printf("  NCCL %s, which must be 2.24 or later, told %s of nothing\n",
               step.software.nccl_version, path);
        result.status = CHECK_FAIL;
    }
    show_level(score, "tap", &result);
    local_step_clear(&step);
    free(path);
}

static void check_all(struct score *score, const char *probe, size_t gpus)
{
    check(score, "A task per GPU",
          (struct local_step){probe, .nodes = 1, .gpus = gpus, .gpus_per_task = 1});
    if (gpus > 1)
        check(score, "One task for all GPUs",
              (struct local_step){probe, .nodes = 1, .gpus = gpus, .gpus_per_task = gpus});
    check(score, "Two tasks on the first GPU",
          (struct local_step){probe, .nodes = 1, .gpus = 2, .gpus_per_task = 1, .one_gpu = true});
    check(score, "The first GPU as two nodes",
          (struct local_step){probe, .nodes = 2, .gpus = 1, .gpus_per_task = 1});
    check_tap(score, probe);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    char *probe = argc > 1 ? must_strdup(argv[1]) : process_installed(NULL, "ddp-gpu-probe");
    if (argc > 2 || access(probe, X_OK) != 0) {
        fprintf(stderr, "usage: ddp-check-gpu [PROBE], where %s is not a program\n", probe);
        free(probe);
        return 2;
    }
    struct probe_reply reply = local_list_gpus(probe);
    const struct gpu_listing *list = &reply.listing;
    struct score score = {.simulated = local_gpus_are_simulated(list)};
    size_t count = list->count;
    if (reply.outcome != PROBE_ANSWERED) {
        printf("the probe FAILED: %s\n", reply.error);
        score.failed++;
    } else if (count == 0) {
        printf("skipped: no GPU here (%s)\n", list->error);
    } else {
        printf("%zu x %s\n", count, list->gpus[0].name);
        if (score.simulated)
            puts("These GPUs are simulated: the run says nothing about real ones.");
        check_all(&score, probe, count);
        printf("%d passed, %d failed, %d skipped\n", score.passed, score.failed, score.skipped);
    }
    probe_reply_clear(&reply);
    free(probe);
    return score.failed ? 1 : score.passed ? 0 : EXIT_SKIPPED;
}

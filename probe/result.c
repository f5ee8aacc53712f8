/* result.c - how far one GPU got with a request, and why it got no further. */
#include "probe/result.h"
#include "wire/json.h"

enum probe_stage probe_result_stage(const json_t *result)
{
    int stage = json_int(result, "stage", 0);
    return stage > 0 && stage < STAGE_COUNT ? (enum probe_stage)stage : STAGE_START;
}

enum probe_cause probe_result_cause(const json_t *result)
{
    int cause = json_int(result, "cause", 0);
    return cause > 0 && cause < CAUSE_COUNT ? (enum probe_cause)cause : CAUSE_UNKNOWN;
}

const char *probe_stage_words(enum probe_stage stage)
{
    static const char *const words[STAGE_COUNT] = {
        [STAGE_START] = "starting",
        [STAGE_HEALTH] = "reading its health",
        [STAGE_OPEN] = "opening it",
        [STAGE_KERNEL] = "running a kernel",
        [STAGE_PEER_MAP] = "mapping peer memory",
        [STAGE_PEER_FILL] = "filling its buffers",
        [STAGE_PEER_REDUCE] = "reducing over peer memory",
        [STAGE_PEER_VERIFY] = "verifying the sum",
        [STAGE_NCCL_INIT] = "starting NCCL",
        [STAGE_NCCL_ALLREDUCE] = "in ncclAllReduce",
        [STAGE_SMALL_MESSAGE] = "exchanging a small message",
        [STAGE_LARGE_MESSAGE] = "exchanging a large message",
    };
    return words[stage];
}

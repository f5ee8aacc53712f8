/* local_step.c - run the GPU levels with every probe on this machine, and no Slurm. */
#include "common/base/clock.h"
#include "tests/gpu/local_step.h"
#include "tests/unit/run_check.h"

#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALL_SECONDS 120.0

struct tasks {
    const struct local_step *step;
    struct probe_client **probes; /* by rank */
    size_t count, per_node;
};

static struct probe_client *start_probe(const struct tasks *tasks, size_t rank)
{
    const struct local_step *step = tasks->step;
    struct strlist env = {0};
    for (char **item = environ; *item; item++)
        strlist_add(&env, *item);
    /* NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts. */
    if (step->nodes > 1 || step->one_gpu) {
        char *host = must_format("host%zu", step->one_gpu ? rank : rank / tasks->per_node);
        env_set(&env, "NCCL_HOSTID", host);
        free(host);
    }
    if (step->edit_env)
        step->edit_env(step, rank / tasks->per_node, rank % tasks->per_node, &env);
    struct probe_client *probe =
        probe_client_start(&(struct probe_spec){.path = step->probe_path, .env = env.items});
    strlist_clear(&env);
    return probe;
}

static void await_replies(struct probe_client *const *probes, struct probe_call *calls,
                          size_t count, double seconds, double grace)
{
    struct pollfd *waiting = must_calloc(count, sizeof(*waiting));
    double deadline = clock_awake() + seconds;
    bool failed = false;
    for (;;) {
        size_t pending = 0;
        for (size_t i = 0; i < count; i++) {
            struct probe_client *probe = probes[calls[i].rank];
            if (!calls[i].reply.outcome && !probe_client_receive(probe, &calls[i].reply))
                waiting[pending++] = (struct pollfd){probe_client_fd(probe), POLLIN, 0};
            failed |= *calls[i].reply.error != '\0';
        }
        if (failed)
            deadline = fmin(deadline, clock_awake() + grace);
        int ms = clock_poll_ms(deadline);
        if (!pending || !ms)
            break;
        poll(waiting, pending, ms);
    }
    for (size_t i = 0; i < count; i++)
        if (!calls[i].reply.outcome)
            calls[i].reply.outcome = failed ? PROBE_ABANDONED : PROBE_TIMED_OUT;
    free(waiting);
}

static bool ask(void *context, struct probe_call *calls, size_t count, double seconds, double grace,
                const char *what)
{
    (void)what;
    struct tasks *tasks = context;
    const struct local_step *step = tasks->step;
    for (size_t i = 0; i < count; i++) {
        struct probe_client **probe = &tasks->probes[calls[i].rank];
        if (calls[i].restart) {
            probe_client_stop(*probe);
            *probe = start_probe(tasks, calls[i].rank);
        }
        if (step->before_call)
            step->before_call(step, &calls[i], probe_client_pid(*probe));
        probe_client_send(*probe, calls[i].request);
    }
    await_replies(tasks->probes, calls, count, seconds, grace);
    for (size_t i = 0; step->after_call && i < count; i++)
        step->after_call(step, &calls[i]);
    return true;
}

struct probe_reply local_call(struct probe_client *probe, const struct probe_request *request)
{
    struct probe_call call = {.reply = probe_reply_empty()};
    if (request)
        probe_client_send(probe, request);
    await_replies(&probe, &call, 1, CALL_SECONDS, 0);
    return call.reply;
}

struct probe_reply local_list_gpus(const char *probe_path)
{
    return listing_take(&(struct listing_order){probe_path, .seconds = CALL_SECONDS});
}

bool local_gpus_are_simulated(const struct gpu_listing *listing)
{
    return listing->count > 0 && strcasestr(listing->gpus[0].name, "simulated");
}

/* As the agent does it: each task lists the GPUs that it sees, and takes its own among them. */
static struct gpu_slot *find_slots(struct tasks *tasks, struct strlist *addresses)
{
    const struct local_step *step = tasks->step;
    struct gpu_slot *slots = must_calloc(step->nodes * step->gpus, sizeof(*slots)), *slot = slots;
    struct probe_call *calls = must_calloc(tasks->count, sizeof(*calls));
    struct probe_request request = LISTING_REQUEST;
    for (size_t rank = 0; rank < tasks->count; rank++)
        calls[rank] = (struct probe_call){(int)rank, &request, true, probe_reply_empty()};
    ask(tasks, calls, tasks->count, CALL_SECONDS, CALL_SECONDS, "the list of GPUs");

    for (size_t rank = 0; rank < tasks->count; rank++) {
        const struct gpu_listing *listing = &calls[rank].reply.listing;
        bool sees_only_its_own = listing->count == step->gpus_per_task;
        size_t first = sees_only_its_own ? 0 : rank % tasks->per_node * step->gpus_per_task;
        for (size_t i = 0; i < step->gpus_per_task; i++) {
            size_t ordinal = step->one_gpu ? 0 : first + i;
            strlist_add(addresses, ordinal < listing->count ? listing->gpus[ordinal].pci : "");
            *slot++ = (struct gpu_slot){(int)(rank / tasks->per_node), (int)rank, (int)ordinal,
                                        addresses->items[addresses->count - 1]};
        }
        probe_reply_clear(&calls[rank].reply);
    }
    free(calls);
    return slots;
}

void local_step_run(struct local_step *step)
{
    struct tasks tasks = {.step = step, .per_node = step->gpus / step->gpus_per_task};
    tasks.count = step->nodes * tasks.per_node;
    tasks.probes = must_calloc(tasks.count, sizeof(struct probe_client *));
    struct strlist names = {0}, addresses = {0};
    for (size_t node = 0; node < step->nodes; node++)
        strlist_addf(&names, "n%zu", node + 1);
    struct gpu_slot *slots = find_slots(&tasks, &addresses);

    struct gpu_levels levels = {
        .slots = slots,
        .slot_count = step->nodes * step->gpus,
        .node_names = (const char *const *)names.items,
        .node_count = step->nodes,
        .seed = (uint64_t)(clock_now() * 1e9),
        .timeout = step->timeout,
        .floor_gbps = step->floor_gbps,
        .ask = ask,
        .context = &tasks,
    };
    step->software = run_gpu_levels(&levels, step->results, &step->findings);

    for (size_t rank = 0; rank < tasks.count; rank++)
        probe_client_stop(tasks.probes[rank]);
    strlist_clear(&names);
    strlist_clear(&addresses);
    free(slots);
    free(tasks.probes);
}

void local_step_clear(struct local_step *step)
{
    findings_clear(&step->findings);
    wire_clear(&report_software_type, &step->software);
}

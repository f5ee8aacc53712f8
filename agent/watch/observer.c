/* observer.c - read the arguments and variables of the processes that the tasks really start.
 *
 * Whatever language has started a launcher, its flags are in /proc/PID/cmdline. Only the supervisor
 * can judge them, since it sees every copy. A mistake in one process's variables is told from here.
 */
#include "agent/watch/observer.h"

#include "common/base/clock.h"
#include "common/net/interfaces.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#define ENDPOINT_SECONDS 2

enum { MOST_AT_ONCE = 256 };

struct sighting {
    struct proc proc;
    size_t task; /* its local id */
    bool is_launcher;
    struct seen_launcher seen;
};

struct reading {
    const struct node *node;
    struct sighting *items;
    size_t count;
    struct findings findings;
};

/* A wrapper such as `timeout 60 torchrun` does not count: the launcher's own process follows. */
static struct command command_of(char *const *argv)
{
    struct command command = command_unwrap(argv);
    if (command.kind == COMMAND_SHELL && command.argv == argv && argv[1] && *argv[1] != '-') {
        struct command script = command_unwrap(argv + 1);
        return command_is_launcher(&script) ? script : command;
    }
    if (command_is_launcher(&command) && command.argv != argv &&
        !text_after(basename(*argv), "python"))
        command.kind = COMMAND_SHELL;
    return command;
}

static enum endpoint_state try_endpoint(const struct launcher *launcher, bool may_connect)
{
    struct strlist addresses = {0};
    struct interfaces own = interfaces_read("");
    interfaces_resolve(launcher->host, &addresses);
    enum endpoint_state state = addresses.count ? ENDPOINT_OUTSIDE : ENDPOINT_UNNAMED;
    for (size_t i = 0; i < addresses.count; i++)
        if (net_is_loopback(addresses.items[i]) || strlist_has(&own.addresses, addresses.items[i]))
            state = ENDPOINT_HERE;
    if (state == ENDPOINT_OUTSIDE && may_connect)
        state = endpoint_try_outside(&addresses, launcher->endpoint.number,
                                     clock_awake() + ENDPOINT_SECONDS);
    interfaces_clear(&own);
    strlist_clear(&addresses);
    return state;
}

static void describe_launcher(const struct node *node, const struct command *command,
                              char *const *env, struct sighting *sighting)
{
    char *process = must_format("/proc/%d", (int)sighting->proc.pid);
    struct seen_launcher seen = {(int)sighting->task,
                                 .told = launcher_describe(command, env, process)};
    if (launcher_rules_need_endpoint(&seen.told, node->plan.step.task_count))
        seen.endpoint = try_endpoint(&seen.told, node->tasks[sighting->task].rank == 0);
    wire_copy(&seen_launcher_type, &seen, &sighting->seen);
    sighting->is_launcher = true;
    free(process);
}

static void check_local_rank(const struct node *node, const struct sighting *sighting,
                             char *const *env, struct findings *out)
{
    struct strlist gpus = {0};
    const char *list = env_get(env, "CUDA_VISIBLE_DEVICES");
    long local_rank = env_number(env, "LOCAL_RANK", REQUEST_MAX_RANKS, 0);
    strlist_split(&gpus, list, ",");
    /* The check has spoken of ranks that share GPUs. */
    if (gpus.count > 0 && *list != '-' && local_rank >= (long)gpus.count &&
        local_rank < node->gpu_count)
        strlist_add(&findings_raise(out, FINDING_LOCAL_RANK_PAST_GPUS,
                                    "%s on %s has LOCAL_RANK=%ld, but only %zu GPU%s in its "
                                    "CUDA_VISIBLE_DEVICES=%.100s",
                                    sighting->proc.name, node->name, local_rank, gpus.count,
                                    text_plural((long)gpus.count), list)
                         ->nodes,
                    node->name);
    strlist_clear(&gpus);
}

/* gloo takes whole names, needs every one, and passes over a value of one character. */
static void check_gloo(const struct node *node, char *const *env, struct findings *out)
{
    static const char name[] = "GLOO_SOCKET_IFNAME";
    const char *value = env_get(env, name), *checked = env_get(node->request.env.items, name);
    if (!value || strlen(value) < 2 || (checked && strcmp(value, checked) == 0))
        return;
    struct strlist wanted = {0};
    bool absent = false;
    strlist_split(&wanted, value, ",");
    for (size_t i = 0; i < wanted.count; i++)
        absent |= if_nametoindex(wanted.items[i]) == 0;
    strlist_clear(&wanted);
    if (!absent)
        return;
    struct finding *finding =
        findings_raise(out, FINDING_GLOO_INTERFACE,
                       "%s=%.100s fits no interface on %s, so gloo cannot connect the ranks", name,
                       value, node->name);
    strlist_add(&finding->nodes, node->name);
    char *present = interfaces_instead_of("/");
    finding_complete_cure(finding, " in the task's script, or choose among %s", present);
    free(present);
}

static void read_processes(void *data)
{
    struct reading *reading = data;
    const struct node *node = reading->node;
    for (struct sighting *item = reading->items; item < reading->items + reading->count; item++) {
        struct strlist argv = {0}, env = {0};
        proc_read_words(item->proc.pid, "cmdline", &argv);
        struct command command =
            argv.count ? command_of(argv.items) : (struct command){.kind = COMMAND_SHELL};
        bool computes = command.kind == COMMAND_PROGRAM && command.purpose == PURPOSE_WORK;
        if (computes || command_is_launcher(&command))
            proc_read_words(item->proc.pid, "environ", &env);

        if (env.count && command_is_launcher(&command)) {
            describe_launcher(node, &command, env.items, item);
        } else if (env.count && reading->findings.count == 0) {
            check_local_rank(node, item, env.items, &reading->findings);
            check_gloo(node, env.items, &reading->findings);
        }
        strlist_clear(&argv);
        strlist_clear(&env);
    }
}

/* An exec changes a process's name. */
static bool is_among(const struct proc_list *list, const struct proc *proc)
{
    const struct proc *same = proc_list_find(list, proc->pid);
    return same && same->state != PROC_GONE && same->start == proc->start &&
           strcmp(same->name, proc->name) == 0;
}

static void start_reading(struct observer *observer, const struct task_view *views)
{
    struct reading reading = {.node = observer->node};
    struct proc_list known = {0};
    for (size_t id = 0; id < observer->node->task_count; id++) {
        for (size_t i = 0; i < views[id].processes.count; i++) {
            const struct proc *proc = &views[id].processes.items[i];
            bool is_new = proc->state != PROC_GONE && !is_among(&observer->known, proc);
            if (is_new && reading.count == MOST_AT_ONCE)
                continue;
            proc_list_add(&known, *proc);
            if (!is_new)
                continue;
            reading.items = must_grow(reading.items, reading.count, sizeof(*reading.items));
            reading.items[reading.count++] = (struct sighting){*proc, .task = id};
        }
    }
    proc_list_clear(&observer->known);
    observer->known = known;
    if (reading.count)
        observer->worker = worker_start(read_processes, &reading, sizeof(reading));
}

/* A parent comes before its children, so a launcher's own workers are passed over. */
static bool take_reading(struct observer *observer, struct node_status *status)
{
    struct reading reading;
    worker_finish(observer->worker, &reading);
    observer->worker = NULL;
    bool changed = !observer->warned && reading.findings.count > 0;
    if (changed)
        findings_move(&status->events, &reading.findings);
    observer->warned |= changed;
    findings_clear(&reading.findings);

    for (struct sighting *item = reading.items; item < reading.items + reading.count; item++) {
        if (item->is_launcher && !observer->launchers[item->task].pid) {
            observer->launchers[item->task] = item->proc;
            status->launchers[status->launcher_count++] = item->seen;
            changed = true;
        } else {
            wire_clear(&seen_launcher_type, &item->seen);
        }
    }
    free(reading.items);
    return changed;
}

static bool forget_ended_launchers(struct observer *observer, const struct task_view *views,
                                   struct node_status *status)
{
    size_t before = status->launcher_count;
    for (size_t i = before; i-- > 0;) {
        int id = status->launchers[i].task;
        const struct proc *now = proc_list_find(&views[id].processes, observer->launchers[id].pid);
        if (now && now->state != PROC_GONE)
            continue;
        observer->launchers[id].pid = 0;
        wire_clear(&seen_launcher_type, &status->launchers[i]);
        status->launchers[i] = status->launchers[--status->launcher_count];
    }
    return status->launcher_count != before;
}

bool observer_look(struct observer *observer, const struct task_view *views,
                   struct node_status *status)
{
    if (!observer->launchers) {
        observer->launchers = must_calloc(observer->node->task_count, sizeof(*observer->launchers));
        status->launchers = must_calloc(observer->node->task_count, sizeof(*status->launchers));
    }
    bool changed = views && forget_ended_launchers(observer, views, status);
    if (observer->worker && worker_done(observer->worker))
        changed |= take_reading(observer, status);
    if (views && !observer->worker)
        start_reading(observer, views);
    return changed;
}

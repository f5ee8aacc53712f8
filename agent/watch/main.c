/* main.c - ddp-watch, which stays on each node while the step runs.
 *
 * The node's leader starts it when the check has passed, and then ends, so it is nobody's child. It
 * stays in the tasks' cgroup and process group, and leaves with the last of them. Nothing depends
 * on it: see common/launch/exits.h. */
#include "agent/watch/first_step.h"
#include "agent/watch/head.h"
#include "agent/watch/senses.h"
#include "agent/watch/tasks.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/launch/exits.h"
#include "common/wire/json.h"

#include <math.h>
#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define ANSWER_SECONDS 0.1 /* between requests to the parent to go on waiting */
#define LEAVE_SECONDS 3    /* for its last words */
#define OVERTIME_SECONDS 3 /* beyond the grace, for the head's word */
#define UNNOTED_SECONDS 10 /* for the parent's note of a task that has ended */
#define OUTPUT_SECONDS 0.2 /* for a line to reach srun */
#define BLOCKED_SECONDS 1  /* for stderr */

enum { TAG_UPLINK = HEAD_TAG_NEWCOMER - 1, TAG_TASKS = HEAD_TAG_NEWCOMER - 2 };

struct watcher {
    struct node node;
    struct hub *hub;
    struct tasks tasks;
    struct senses senses;
    struct uplink uplink;
    struct watch_head head;
    bool leads;
    struct news news;
    bool has_news;
    double next_answer, leaving_since;
};

static bool read_orders(struct node *node)
{
    struct text bytes = {0};
    bool valid = text_read_fd(WATCH_REQUEST_FD, REQUEST_MAX_BYTES + 1, &bytes) &&
                 request_decode(&node->request, bytes.data, bytes.length);
    json_t *json = json_loadfd(WATCH_ORDERS_FD, 0, NULL);
    wire_decode(&watch_orders_type, json, &node->orders);
    json_decref(json);
    free(bytes.data);
    close(WATCH_REQUEST_FD);
    close(WATCH_ORDERS_FD);
    return valid && node->orders.task_count > 0;
}

static void open_watcher(struct watcher *watcher)
{
    struct node *node = &watcher->node;
    const struct request *request = &node->request;
    node->key = key_from_secret(request->rendezvous.secret);
    node->noun = node->orders.plan.ranks ? "rank" : "task";
    node->started = clock_awake();
    process_raise_open_files();
    watcher->hub = links_create_hub(node);
    watcher->uplink = (struct uplink){node, watcher->hub, .tag = TAG_UPLINK};
    watcher->news = (struct news){(int)request->layout.node, node->name, .moving = true};
    watcher->has_news = true;
    watcher->leaving_since = HUGE_VAL;
    tasks_open(&watcher->tasks, node, watcher->hub, TAG_TASKS);
    tasks_describe(&watcher->tasks, node->started, &watcher->news);
    senses_open(&watcher->senses, node);
}

static struct ruling ruling_of(const struct watcher *watcher)
{
    return watcher->leads ? watcher->head.ruling : watcher->uplink.ruling;
}

static void send_news(struct watcher *watcher, double now)
{
    struct news *news = &watcher->news;
    struct ruling ruling = ruling_of(watcher);
    watcher->has_news |= news->named != ruling.named || news->asked != ruling.asks;
    news->named = ruling.named;
    news->asked = ruling.asks;
    if (!watcher->leads && !uplink_keep(&watcher->uplink, news->first.rank >= 0, now)) {
        debug_log("this node now decides for the step");
        watch_head_open(&watcher->head, &watcher->uplink, now);
        watcher->leads = watcher->has_news = true;
    }
    if (!watcher->has_news || !(watcher->leads || watcher->uplink.open))
        return;
    json_t *json = wire_encode(&news_type, news);
    json_debug("this node's state is", json);
    if (watcher->leads)
        watch_head_hear(&watcher->head, news, now);
    else
        connection_send(watcher->uplink.connection, json);
    json_decref(json);
    findings_clear(&news->events);
    watcher->has_news = false;
}

/* The parent waits only for as long as it is asked to, again and again. */
static void answer_parent(struct watcher *watcher, double now)
{
    struct tasks *tasks = &watcher->tasks;
    double most = (double)exits_longest_hold(&watcher->node.request.options) + OVERTIME_SECONDS;
    if (tasks->held && (ruling_of(watcher).over || watcher->news.first.age > most)) {
        exits_answer(WATCH_EXITS_FD, EXITS_GO_ON);
        tasks->held = false;
    } else if ((tasks->held || tasks->done) && now >= watcher->next_answer) {
        exits_answer(WATCH_EXITS_FD, getpid());
        watcher->next_answer = now + ANSWER_SECONDS;
    }
}

static bool is_finished(const struct watcher *watcher, double now)
{
    const struct tasks *tasks = &watcher->tasks;
    bool unnoted = watcher->news.running == 0 && now > tasks->changed + UNNOTED_SECONDS;
    return !tasks->held && !watcher->news.looking && (tasks->done || unnoted);
}

/* Under the user's --kill-on-bad-exit, srun drops the output that is still on its way when it hears
 * of the failure. So the head's message gets a start. */
static bool awaits_head(const struct watcher *watcher, double now)
{
    struct ruling ruling = ruling_of(watcher);
    if (watcher->news.events.count) /* there has been no connection to send them on */
        return true;
    bool ends_step = watcher->news.passed && watcher->node.request.slurm.kill_on_bad_exit;
    return watcher->news.failed && ((!ruling.heard && !ruling.named) ||
                                    (ends_step && now < watcher->leaving_since + OUTPUT_SECONDS));
}

/* False once it is time to leave. */
static bool work(struct watcher *watcher, double now)
{
    tasks_describe(&watcher->tasks, now, &watcher->news);
    watcher->has_news |= senses_look(&watcher->senses, &watcher->tasks, now, &watcher->news);
    send_news(watcher, now);
    if (watcher->leads)
        watch_head_work(&watcher->head, false, now);
    answer_parent(watcher, now);
    if (watcher->news.looking)
        hub_wake_on(watcher->hub, gpu_sampler_fd(watcher->senses.hardware.sampler));
    if (!is_finished(watcher, now))
        return true;
    watcher->leaving_since = fmin(watcher->leaving_since, now);
    bool busy =
        watcher->leads ? watch_head_work(&watcher->head, true, now) : awaits_head(watcher, now);
    return busy && now < watcher->leaving_since + LEAVE_SECONDS;
}

static void take_event(struct watcher *watcher)
{
    struct hub_event event = hub_next(watcher->hub, HUGE_VAL);
    double now = clock_awake();
    bool idle = event.kind == HUB_IDLE;
    if (idle ? watcher->tasks.held : event.tag == TAG_TASKS)
        watcher->has_news |= tasks_update(&watcher->tasks, now);
    else if (!idle && event.tag == TAG_UPLINK)
        watcher->has_news |= uplink_event(&watcher->uplink, &event, now);
    else if (!idle)
        watch_head_event(&watcher->head, &event, now);
}

static _Noreturn void end_process(void)
{
    debug_log("leaving");
    output_await_within(BLOCKED_SECONDS);
    /* A thread that is stuck in the kernel would keep the step's output open. */
    close(STDERR_FILENO);
    _exit(EXIT_SUCCESS);
}

static _Noreturn void leave(struct watcher *watcher)
{
    watcher->news.leaving = true;
    if (watcher->leads)
        watch_head_leave(&watcher->head);
    else if (watcher->uplink.open)
        connection_give(watcher->uplink.connection, wire_encode(&news_type, &watcher->news));
    senses_close(&watcher->senses);
    end_process();
}

/* Whatever is sent to the whole step is meant for the program. */
static void ignore_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        if (number != SIGCHLD)
            signal(number, SIG_IGN);
}

int main(int argc, char **argv)
{
    static struct watcher watcher;
    ignore_signals();
    if (argc != 2 || strcmp(argv[1], PACKAGE_VERSION) != 0 || !read_orders(&watcher.node)) {
        print_line("ddp-watch " PACKAGE_VERSION " is started by the plugin and by ddp-run");
        return STATUS_REFUSED;
    }
    if (sodium_init() < 0)
        return STATUS_REFUSED;
    output_never_block();
    json_object_seed(0);
    const struct request *request = &watcher.node.request;
    watcher.node.name = request->layout.node_name;
    debug_start(&request->options, watcher.node.name, -1);
    debug_log("watching %zu of the step's tasks", watcher.node.orders.task_count);
    policy_adopt(&request->options, request->origin, *request->slurm.job);
    if (request->origin.batch) {
        first_step_await(&watcher.node);
        end_process();
    }
    open_watcher(&watcher);
    while (work(&watcher, clock_awake()))
        take_event(&watcher);
    leave(&watcher);
}

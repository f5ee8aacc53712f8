/* connections.c - the coordinator's connections to every node's agent. */
#include "agent/coordinator/connections.h"
#include "agent/coordinator/loss.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/timing.h"
#include "common/findings/print.h"

#define SPARE_STRANGERS 256

/* An agent's connection is tagged with its node. */
enum { TAG_NEWCOMER = -1, TAG_FIRST_WATCH = -2 };

static bool pump_for_worker(void *context, int fd, double deadline)
{
    struct connections *connections = context;
    hub_wake_on(connections->hub, fd);
    connections_pump(connections, deadline);
    return true;
}

void connections_init(struct connections *connections, const struct task *task,
                      struct findings *findings, int own_agent, int listener)
{
    *connections = (struct connections){.loop = {pump_for_worker, connections}};
    node_table_init(&connections->node_table, task, findings);
    connections->peers = must_calloc(connections->node_table.count, sizeof(*connections->peers));
    for (size_t i = 0; i < CONNECTIONS_WATCHES; i++)
        connections->watches[i].fd = -1;
    connections->hub = hub_create(&task->key, task->timeouts.silence,
                                  connections->node_table.count + SPARE_STRANGERS);
    hub_adopt(connections->hub, own_agent, true, TAG_NEWCOMER);
    if (listener >= 0)
        hub_listen(connections->hub, listener, TAG_NEWCOMER);
}

static void welcome(struct connections *connections, struct connection *connection,
                    struct message *message)
{
    struct node_table *node_table = &connections->node_table;
    int node = message->kind == MESSAGE_HELLO ? node_table_admit(node_table, message) : -1;
    if (node < 0) {
        connection_close(connection);
        return;
    }
    connections->peers[node].connection = connection;
    connection_set_tag(connection, node);
    net_own_address(connection_fd(connection), node_table->nodes[node].via);
    message_send(connection,
                 &(struct message){MESSAGE_WELCOME,
                                   .welcome.name = node_table->task->request.layout.node_name});
}

static void stop_awaiting(struct connections *connections, struct connections_peer *peer)
{
    connections->awaited -= peer->awaited != MESSAGE_NONE;
    peer->awaited = MESSAGE_NONE;
    peer->answer = NULL;
}

static void take_message(struct connections *connections, size_t node, struct message *message)
{
    struct connections_peer *peer = &connections->peers[node];
    if (message->kind == peer->awaited) {
        if (peer->answer) {
            *peer->answer = *message;
            message->kind = MESSAGE_NONE;
        }
        stop_awaiting(connections, peer);
    }
    if (message->kind == MESSAGE_PROBE_ANSWER && connections->probe_answered)
        connections->probe_answered(connections->probe_context, &message->probe_answer);
    node_table_record(&connections->node_table, node, message);
}

void connections_pump(struct connections *connections, double deadline)
{
    struct hub_event event = hub_next(connections->hub, deadline);
    struct message message = message_decode(event.message);
    if (event.kind == HUB_READABLE) {
        int watch = TAG_FIRST_WATCH - event.tag;
        connections->watches[watch].ready(connections->watches[watch].context);
    } else if (event.kind == HUB_MESSAGE && event.tag == TAG_NEWCOMER) {
        welcome(connections, event.connection, &message);
    } else if (event.kind == HUB_MESSAGE) {
        take_message(connections, (size_t)event.tag, &message);
    } else if (event.kind == HUB_LOST && event.tag >= 0) {
        connections->peers[event.tag].connection = NULL;
        node_table_record(&connections->node_table, (size_t)event.tag,
                          &(struct message){MESSAGE_LOST_TASK, .lost_task = {-1, event.end}});
    }
    message_clear(&message);
}

void connections_pause(struct connections *connections, double seconds)
{
    for (double deadline = clock_awake() + seconds; clock_awake() < deadline;)
        connections_pump(connections, deadline);
}

bool connections_is_whole(struct connections *connections)
{
    struct node_table *node_table = &connections->node_table;
    if (node_table->losses && !node_table->broken) {
        connections_pause(connections, SECONDS(COORDINATOR_GATHERS_LOSSES_MS));
        loss_report_lost(node_table);
        node_table->broken = true;
    }
    return !node_table->broken;
}

void connections_watch(struct connections *connections, int fd, connections_watch_fn *ready,
                       void *context)
{
    for (int i = 0; i < CONNECTIONS_WATCHES; i++) {
        if (connections->watches[i].fd < 0) {
            connections->watches[i].fd = fd;
            connections->watches[i].ready = ready;
            connections->watches[i].context = context;
            hub_watch(connections->hub, fd, TAG_FIRST_WATCH - i);
            return;
        }
    }
}

void connections_unwatch(struct connections *connections, int fd)
{
    for (int i = 0; i < CONNECTIONS_WATCHES; i++)
        if (connections->watches[i].fd == fd)
            connections->watches[i].fd = -1;
    hub_unwatch(connections->hub, fd);
}

void connections_tell(struct connections *connections, const struct message *message)
{
    for (size_t n = 0; n < connections->node_table.count; n++)
        message_send(connections->peers[n].connection, message);
}

void connections_ask(struct connections *connections, size_t node, const struct message *order,
                     enum message_kind awaited, struct message *answer)
{
    struct connections_peer *peer = &connections->peers[node];
    peer->awaited = awaited;
    peer->answer = answer;
    connections->awaited++;
    if (order)
        message_send(peer->connection, order);
}

static struct strlist awaited_names(const struct connections *connections)
{
    struct strlist names = {0};
    for (size_t n = 0; n < connections->node_table.count; n++)
        if (connections->peers[n].awaited)
            strlist_add(&names, connections->node_table.nodes[n].name);
    return names;
}

bool connections_wait(struct connections *connections, double seconds, const char *what)
{
    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    debug_log("waiting up to %.0f s for %zu of the nodes: %s", seconds, connections->awaited, what);
    while (connections->awaited && connections_is_whole(connections) && clock_awake() < deadline) {
        int waited = notice_due(&notice);
        if (waited) {
            struct strlist names = awaited_names(connections);
            loss_print_wait(&names, what, waited);
            strlist_clear(&names);
        }
        connections_pump(connections, deadline);
    }
    if (connections->awaited && connections_is_whole(connections)) {
        struct strlist names = awaited_names(connections);
        loss_report_overdue(&connections->node_table, &names, what, seconds);
        strlist_clear(&names);
        connections->node_table.broken = true;
    }
    for (size_t n = 0; connections->awaited && n < connections->node_table.count; n++)
        stop_awaiting(connections, &connections->peers[n]);
    return connections_is_whole(connections);
}

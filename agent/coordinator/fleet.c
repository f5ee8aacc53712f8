/* fleet.c - the head's connections to every node's leader. */
#include "agent/coordinator/fleet.h"
#include "agent/coordinator/loss.h"
#include "common/base/clock.h"
#include "common/base/debug.h"
#include "common/base/timing.h"
#include "common/findings/print.h"

#define SPARE_STRANGERS 256

/* A leader's connection is tagged with its node. */
enum { TAG_NEWCOMER = -1, TAG_FIRST_WATCH = -2 };

static bool pump_for_worker(void *context, int fd, double deadline)
{
    struct fleet *fleet = context;
    hub_wake_on(fleet->hub, fd);
    fleet_pump(fleet, deadline);
    return true;
}

void fleet_init(struct fleet *fleet, const struct task *task, struct findings *findings,
                int own_leader, int listener)
{
    *fleet = (struct fleet){.loop = {pump_for_worker, fleet}};
    roster_init(&fleet->roster, task, findings);
    fleet->peers = must_calloc(fleet->roster.count, sizeof(*fleet->peers));
    for (size_t i = 0; i < FLEET_WATCHES; i++)
        fleet->watches[i].fd = -1;
    fleet->hub =
        hub_create(&task->key, task->timeouts.silence, fleet->roster.count + SPARE_STRANGERS);
    hub_adopt(fleet->hub, own_leader, true, TAG_NEWCOMER);
    if (listener >= 0)
        hub_listen(fleet->hub, listener, TAG_NEWCOMER);
}

static void welcome(struct fleet *fleet, struct connection *connection, struct message *message)
{
    struct roster *roster = &fleet->roster;
    int node = message->kind == MESSAGE_HELLO ? roster_admit(roster, message) : -1;
    if (node < 0) {
        connection_close(connection);
        return;
    }
    fleet->peers[node].connection = connection;
    connection_set_tag(connection, node);
    net_own_address(connection_fd(connection), roster->nodes[node].via);
    message_send(
        connection,
        &(struct message){MESSAGE_WELCOME, .welcome.name = roster->task->request.layout.node_name});
}

static void stop_awaiting(struct fleet *fleet, struct fleet_peer *peer)
{
    fleet->awaited -= peer->awaited != MESSAGE_NONE;
    peer->awaited = MESSAGE_NONE;
    peer->answer = NULL;
}

static void take_message(struct fleet *fleet, size_t node, struct message *message)
{
    struct fleet_peer *peer = &fleet->peers[node];
    if (message->kind == peer->awaited) {
        if (peer->answer) {
            *peer->answer = *message;
            message->kind = MESSAGE_NONE;
        }
        stop_awaiting(fleet, peer);
    }
    if (message->kind == MESSAGE_PROBE_ANSWER && fleet->probe_answered)
        fleet->probe_answered(fleet->probe_context, &message->probe_answer);
    roster_record(&fleet->roster, node, message);
}

void fleet_pump(struct fleet *fleet, double deadline)
{
    struct hub_event event = hub_next(fleet->hub, deadline);
    struct message message = message_decode(event.message);
    if (event.kind == HUB_READABLE) {
        int watch = TAG_FIRST_WATCH - event.tag;
        fleet->watches[watch].ready(fleet->watches[watch].context);
    } else if (event.kind == HUB_MESSAGE && event.tag == TAG_NEWCOMER) {
        welcome(fleet, event.connection, &message);
    } else if (event.kind == HUB_MESSAGE) {
        take_message(fleet, (size_t)event.tag, &message);
    } else if (event.kind == HUB_LOST && event.tag >= 0) {
        fleet->peers[event.tag].connection = NULL;
        roster_record(&fleet->roster, (size_t)event.tag,
                      &(struct message){MESSAGE_LOST_MEMBER, .lost_member = {-1, event.end}});
    }
    message_clear(&message);
}

void fleet_pause(struct fleet *fleet, double seconds)
{
    for (double deadline = clock_awake() + seconds; clock_awake() < deadline;)
        fleet_pump(fleet, deadline);
}

bool fleet_is_whole(struct fleet *fleet)
{
    struct roster *roster = &fleet->roster;
    if (roster->losses && !roster->broken) {
        fleet_pause(fleet, SECONDS(HEAD_GATHERS_LOSSES_MS));
        loss_report_lost(roster);
        roster->broken = true;
    }
    return !roster->broken;
}

void fleet_watch(struct fleet *fleet, int fd, fleet_watch_fn *ready, void *context)
{
    for (int i = 0; i < FLEET_WATCHES; i++) {
        if (fleet->watches[i].fd < 0) {
            fleet->watches[i].fd = fd;
            fleet->watches[i].ready = ready;
            fleet->watches[i].context = context;
            hub_watch(fleet->hub, fd, TAG_FIRST_WATCH - i);
            return;
        }
    }
}

void fleet_unwatch(struct fleet *fleet, int fd)
{
    for (int i = 0; i < FLEET_WATCHES; i++)
        if (fleet->watches[i].fd == fd)
            fleet->watches[i].fd = -1;
    hub_unwatch(fleet->hub, fd);
}

void fleet_tell(struct fleet *fleet, const struct message *message)
{
    for (size_t n = 0; n < fleet->roster.count; n++)
        message_send(fleet->peers[n].connection, message);
}

void fleet_ask(struct fleet *fleet, size_t node, const struct message *order,
               enum message_kind awaited, struct message *answer)
{
    struct fleet_peer *peer = &fleet->peers[node];
    peer->awaited = awaited;
    peer->answer = answer;
    fleet->awaited++;
    if (order)
        message_send(peer->connection, order);
}

static struct strlist awaited_names(const struct fleet *fleet)
{
    struct strlist names = {0};
    for (size_t n = 0; n < fleet->roster.count; n++)
        if (fleet->peers[n].awaited)
            strlist_add(&names, fleet->roster.nodes[n].name);
    return names;
}

bool fleet_wait(struct fleet *fleet, double seconds, const char *what)
{
    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    debug_log("waiting up to %.0f s for %zu of the nodes: %s", seconds, fleet->awaited, what);
    while (fleet->awaited && fleet_is_whole(fleet) && clock_awake() < deadline) {
        int waited = notice_due(&notice);
        if (waited) {
            struct strlist names = awaited_names(fleet);
            loss_print_wait(&names, what, waited);
            strlist_clear(&names);
        }
        fleet_pump(fleet, deadline);
    }
    if (fleet->awaited && fleet_is_whole(fleet)) {
        struct strlist names = awaited_names(fleet);
        loss_report_overdue(&fleet->roster, &names, what, seconds);
        strlist_clear(&names);
        fleet->roster.broken = true;
    }
    for (size_t n = 0; fleet->awaited && n < fleet->roster.count; n++)
        stop_awaiting(fleet, &fleet->peers[n]);
    return fleet_is_whole(fleet);
}

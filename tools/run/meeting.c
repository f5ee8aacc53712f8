/* meeting.c - the connections between the machines of a run without Slurm.
 *
 * They settle what srun would have told each task: the names, the numbering of the ranks, and a key
 * for this run alone, from which come its ports and test data. Machine 0 is the host, and the
 * others its guests.
 *
 * Once the ranks have started, a connection that is lost or silent means nothing: the program may
 * well be healthy. */
#include "common/base/clock.h"
#include "common/base/status.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/launch/request.h"
#include "common/net/hub.h"
#include "common/net/interfaces.h"
#include "tools/run/complain.h"
#include "tools/run/meeting.h"
#include "tools/run/meeting_messages.h"
#include "tools/run/shared_key.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define SPARE_STRANGERS 256
#define REJECTIONS 3     /* one may be a host that was just then ending */
#define DIAL_SECONDS 3   /* for one address to answer */
#define HOST_SPEAKS_IN 2 /* after the timeout; its message is the better one */
#define FAREWELL_SECONDS 1
#define MAX_LISTED 16
#define SAME_COMMAND "give every machine the same options, but a --node-rank of its own"

/* At the host, a guest's connection is tagged with its node. */
enum { TAG_STRANGER = -1 };

struct meeting {
    const struct arguments *arguments;
    double timeout;
    struct hub *hub;
    struct connection **connections; /* by node */
    struct meeting_message *hellos;  /* by node; at the host */
    long present;
    char *terms;
};

/* What all machines must have been told alike. */
static char *describe_terms(const struct arguments *arguments)
{
    static const char *const checks[] = {"auto", "off", "host", "full"};
    const struct options *options = &arguments->options;
    return must_format("version " PACKAGE_VERSION ", --nodes=%ld --check=%s --on-fail=%s "
                       "--ports=%d-%d",
                       arguments->nodes, checks[options->check],
                       options->on_fail == ON_FAIL_WARN ? "warn" : "abort", options->ports.first,
                       options->ports.last);
}

static struct meeting_message make_hello(const struct meeting *meeting, const struct world *world)
{
    return (struct meeting_message){MEETING_HELLO, meeting->terms, world->node_name,
                                    (int)world->node, .ranks = (int)world->local_count};
}

static void tell_all(struct meeting *meeting, const struct meeting_message *message)
{
    for (long node = 0; node < meeting->arguments->nodes; node++)
        meeting_message_send(meeting->connections[node], message);
}

static void take_world(const struct meeting_message *message, struct world *world)
{
    world->secret = must_strdup(message->secret);
    world->node_list = must_strdup(message->names);
    world->size = message->size;
    world->first_rank = message->first_rank;
    world->even = message->even;
}

/* --- The host --- */

/* `newcomer` may be NULL. */
static _Noreturn void cancel(struct meeting *meeting, struct connection *newcomer, int status,
                             const char *cure, const char *text)
{
    const struct meeting_message *message =
        &(struct meeting_message){MEETING_CANCEL, .status = status, .text = text, .cure = cure};
    meeting_message_send(newcomer, message);
    tell_all(meeting, message);
    /* Guests leave when they have heard; any that come meanwhile hear it too. */
    for (double deadline = clock_awake() + FAREWELL_SECONDS; clock_awake() < deadline;) {
        struct hub_event event = hub_next(meeting->hub, deadline);
        if (event.kind == HUB_MESSAGE)
            meeting_message_send(event.connection, message);
    }
    complain(status, cure, "%s", text);
}

static void welcome(struct meeting *meeting, const struct hub_event *event)
{
    struct meeting_message hello = meeting_message_read(event);
    const char *name = hello.name;
    int node = hello.node, ranks = hello.ranks;
    if (strcmp(hello.terms, meeting->terms) != 0)
        cancel(meeting, event->connection, STATUS_REFUSED, SAME_COMMAND,
               must_format("%.255s has %.200s, but %s has %s", name, hello.terms,
                           meeting->hellos[0].name, meeting->terms));
    if (node < 0 || node >= meeting->arguments->nodes || ranks < 1 ||
        ranks > REQUEST_MAX_LOCAL_TASKS) {
        connection_close(event->connection);
        meeting_message_clear(&hello);
        return;
    }
    if (meeting->hellos[node].op)
        cancel(meeting, event->connection, STATUS_REFUSED, SAME_COMMAND,
               must_format("%.255s and %.255s both have --node-rank=%d", meeting->hellos[node].name,
                           name, node));
    meeting->hellos[node] = hello;
    meeting->connections[node] = event->connection;
    meeting->present++;
    connection_set_tag(event->connection, node);
}

/* A new string. */
static char *describe_missing(const struct meeting *meeting)
{
    long missing = meeting->arguments->nodes - meeting->present, listed = 0;
    struct text text = {0};
    text_printf(&text, "the machine%s with --node-rank", text_plural(missing));
    for (long node = 0; node < meeting->arguments->nodes && listed < MAX_LISTED; node++)
        if (!meeting->hellos[node].op)
            text_printf(&text, "%s%ld", listed++ ? ", " : " ", node);
    if (listed < missing)
        text_printf(&text, " and %ld more", missing - listed);
    return text_take(&text);
}

static void await_guests(struct meeting *meeting)
{
    struct notice notice = notice_start();
    double deadline = notice.started + meeting->timeout;
    while (meeting->present < meeting->arguments->nodes) {
        if (clock_awake() >= deadline)
            cancel(meeting, NULL, STATUS_FAULT,
                   policy_spell_cure("see that ddp-run is running there, with the same key and "
                                     "--master; if it is only late, {more arrival time}"),
                   must_format("%s did not arrive within %.0f s", describe_missing(meeting),
                               meeting->timeout));
        int waited = notice_due(&notice);
        if (waited) {
            char *who = describe_missing(meeting);
            print_line("waiting for %s to arrive (%d s so far)", who, waited);
            free(who);
        }
        struct hub_event event = hub_next(meeting->hub, deadline);
        if (event.kind == HUB_MESSAGE && event.tag == TAG_STRANGER) {
            welcome(meeting, &event);
        } else if (event.kind == HUB_LOST && event.tag > 0) { /* it may be started again */
            meeting_message_clear(&meeting->hellos[event.tag]);
            meeting->connections[event.tag] = NULL;
            meeting->present--;
        }
    }
}

static void announce_world(struct meeting *meeting, struct world *world)
{
    struct text names = {0};
    int size = 0;
    bool even = true;
    for (long node = 0; node < world->node_count; node++) {
        int ranks = meeting->hellos[node].ranks;
        text_printf(&names, "%s%s", node ? "," : "", meeting->hellos[node].name);
        size += ranks;
        even &= ranks == world->local_count;
    }
    char *secret = shared_key_make_secret();
    struct meeting_message message = {MEETING_WORLD, .secret = secret, .names = names.data,
                                      .size = size, .even = even};
    take_world(&message, world);
    for (long node = 0; node < world->node_count; node++) {
        meeting_message_send(meeting->connections[node], &message);
        message.first_rank += meeting->hellos[node].ranks;
    }
    free(secret);
    free(names.data);
}

/* The host holds a socket for each machine. Returns the limit as it was. */
static struct rlimit raise_open_files(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return limit;
}

static void host(struct meeting *meeting, struct world *world)
{
    long port = meeting->arguments->master_port;
    int listener = net_listen((int)port, true);
    if (listener < 0)
        complain(STATUS_FAULT, "choose another port on every machine, with --master=HOST:PORT",
                 "%s cannot listen on port %ld: %s", world->node_name, port, strerror(errno));
    hub_listen(meeting->hub, listener, TAG_STRANGER);
    meeting->hellos = must_calloc((size_t)world->node_count, sizeof(*meeting->hellos));
    meeting->hellos[0] = make_hello(meeting, world);
    meeting->present = 1;
    await_guests(meeting);
    hub_stop_listening(meeting->hub); /* the agents meet on the same port */
    announce_world(meeting, world);
}

/* --- A guest --- */

/* The event is HUB_OPENED or HUB_LOST. */
static struct hub_event dial(struct meeting *meeting, const char *numeric, double deadline)
{
    struct net_address address;
    if (!net_parse(numeric, (int)meeting->arguments->master_port, &address))
        return (struct hub_event){.kind = HUB_LOST, .error = EINVAL};
    struct connection *connection = hub_dial(meeting->hub, &address, 0);
    for (deadline = fmin(deadline, clock_awake()) + DIAL_SECONDS; clock_awake() < deadline;) {
        struct hub_event event = hub_next(meeting->hub, deadline);
        if (event.kind != HUB_IDLE)
            return event;
    }
    connection_close(connection);
    return (struct hub_event){.kind = HUB_LOST, .error = ETIMEDOUT};
}

/* The host may come later than its guests, and in a container cluster so may its name. */
static void find_host(struct meeting *meeting, struct world *world)
{
    char *name = meeting->arguments->master_host;
    long port = meeting->arguments->master_port;
    struct notice notice = notice_start();
    double deadline = notice.started + meeting->timeout;
    struct strlist addresses = {0};
    const char *trouble = "the name does not resolve";
    for (int rejections = 0; clock_awake() < deadline;) {
        if (addresses.count == 0)
            interfaces_resolve_within(name, deadline - clock_awake(), NULL, &addresses);
        for (size_t i = 0; i < addresses.count && clock_awake() < deadline; i++) {
            struct hub_event event = dial(meeting, addresses.items[i], deadline);
            if (event.kind == HUB_OPENED) {
                meeting->connections[0] = event.connection;
                world->coordinator_host = must_strdup(addresses.items[i]);
                strlist_clear(&addresses);
                return;
            }
            if (event.end == END_REJECTED && ++rejections == REJECTIONS)
                complain(STATUS_REFUSED, "give every machine the same key",
                         "the ddp-run on %s, port %ld, has another key than %s", name, port,
                         world->node_name);
            trouble = strerror(event.error);
        }
        int waited = notice_due(&notice);
        if (waited)
            print_line("waiting for the machine with --node-rank 0 at %s, port %ld: %s (%d s so "
                       "far)",
                       name, port, trouble, waited);
        clock_sleep(fmin((clock_awake() - notice.started) / 10 + 0.005, 0.5));
    }
    complain(STATUS_FAULT,
             policy_spell_cure("see that ddp-run is running there and that the port is open; if it "
                               "is only late, {more arrival time}"),
             "the machine with --node-rank 0 did not answer at %s, port %ld, within %.0f s: %s",
             name, port, meeting->timeout, trouble);
}

static void visit(struct meeting *meeting, struct world *world)
{
    const char *name = meeting->arguments->master_host;
    find_host(meeting, world);
    struct meeting_message hello = make_hello(meeting, world);
    meeting_message_send(meeting->connections[0], &hello);
    struct notice notice = notice_start();
    double deadline = notice.started + meeting->timeout + HOST_SPEAKS_IN;
    while (clock_awake() < deadline) {
        struct hub_event event = hub_next(meeting->hub, deadline);
        struct meeting_message message = meeting_message_read(&event);
        if (event.kind == HUB_LOST)
            complain(STATUS_FAULT, NULL, "the ddp-run on %s ended before all machines had come",
                     name);
        if (message.op == MEETING_CANCEL)
            complain(message.status == STATUS_REFUSED ? STATUS_REFUSED : STATUS_FAULT, message.cure,
                     "%s", message.text);
        if (message.op == MEETING_WORLD)
            take_world(&message, world);
        meeting_message_clear(&message);
        if (world->secret)
            return;
        int waited = notice_due(&notice);
        if (waited)
            print_line("waiting for other machines to arrive at %s (%d s so far)", name, waited);
    }
    complain(STATUS_FAULT,
             policy_spell_cure(
                 "the ddp-run there names them; if they are only late, {more arrival time}"),
             "other machines did not arrive at %s within %.0f s", name, meeting->timeout);
}

/* --- Both --- */

struct meeting *meeting_hold(const struct arguments *arguments, const struct key *key,
                             struct world *world)
{
    static struct meeting meeting;
    struct rlimit open_files = raise_open_files();
    meeting.arguments = arguments;
    meeting.timeout = options_timeouts(&arguments->options).arrival;
    meeting.terms = describe_terms(arguments);
    meeting.hub = hub_create(key, HUGE_VAL, (size_t)arguments->nodes + SPARE_STRANGERS);
    meeting.connections = must_calloc((size_t)arguments->nodes, sizeof(struct connection *));
    world->node = arguments->node_rank;
    world->node_count = arguments->nodes;
    if (world->node == 0)
        host(&meeting, world);
    else
        visit(&meeting, world);
    /* Further into the range the port might be taken for the check's data, but the whole range is
     * open, so the agents can choose for themselves. */
    struct port_range range = arguments->options.ports;
    if (arguments->master_port <= range.first || arguments->master_port > range.last)
        world->coordinator_port = arguments->master_port;
    /* The ranks get the limit that the user set, unless the connections have used much of it. */
    if (open_files.rlim_cur > 4 * (rlim_t)arguments->nodes)
        setrlimit(RLIMIT_NOFILE, &open_files);
    return &meeting;
}

void meeting_tell_failure(struct meeting *meeting, int status, const char *text)
{
    if (meeting)
        tell_all(meeting,
                 &(struct meeting_message){MEETING_FAILED, .status = status, .text = text});
}

char *meeting_hear_failure(struct meeting *meeting, int *status)
{
    struct hub_event event;
    char *text = NULL;
    while (meeting && !text && (event = hub_next(meeting->hub, 0)).kind != HUB_IDLE) {
        struct meeting_message message = meeting_message_read(&event);
        if (event.kind == HUB_LOST && event.tag >= 0)
            meeting->connections[event.tag] = NULL;
        if (message.op == MEETING_FAILED) {
            if (meeting->arguments->node_rank == 0)
                tell_all(meeting, &message);
            *status = message.status < 1 || message.status > 255 ? STATUS_FAULT : message.status;
            text = must_format("%.600s", message.text);
        }
        meeting_message_clear(&message);
    }
    return text;
}

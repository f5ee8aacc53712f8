/* test_hostnet.c - the host network check among several nodes in one process, over loopback. */
#include "checks/host/greeting.h"
#include "checks/host/level.h"
#include "checks/host/order.h"
#include "checks/host/server.h"
#include "common/net/net.h"
#include "common/wire/json.h"
#include "tests/unit/run_check.h"
#include "tests/unit/test_hostnet_relay.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { MOST_NODES = 19, LONG_WAIT_MS = 30000 };

/* For the tests that wait for a stall. */
#define SHORT_PATIENCE 1.5

static const unsigned char KEY[HOSTNET_KEY_BYTES] = {1, 2, 3}, OTHER_KEY[HOSTNET_KEY_BYTES] = {4};

struct node {
    char name[16];
    struct hostnet *net;
    pthread_t worker;
    const json_t *order;
    json_t *answer;
};

/* The relay does `harm` from the first order for `task` on, for so many rounds or for good. */
struct plot {
    enum order_task task;
    enum harm harm;
    size_t offset;
    int rounds;
};

static struct step {
    struct node nodes[MOST_NODES];
    struct host_node hosts[MOST_NODES];
    double node_gbps[MOST_NODES];
    const char *address;
    struct host_level level;
    struct relay *relay;
    struct plot plot;
    int harmed_rounds, allreduces;
    struct findings found;
} step;

static void *work(void *argument)
{
    struct node *node = argument;
    node->answer = hostnet_execute(node->net, node->order);
    return NULL;
}

static void follow_plot(int task)
{
    step.allreduces += task == TASK_ALLREDUCE;
    step.harmed_rounds += step.harmed_rounds || task == (int)step.plot.task;
    bool now = step.harmed_rounds && (!step.plot.rounds || step.harmed_rounds <= step.plot.rounds);
    if (step.relay)
        relay_set_harm(step.relay, now ? step.plot.harm : HARM_NONE, step.plot.offset);
}

static bool ask(void *context, json_t *const *orders, json_t **answers, double seconds,
                const char *what)
{
    (void)context;
    assert_true(seconds > 0 && *what);
    bool first = true;
    for (size_t i = 0; i < step.level.node_count; i++) {
        if (!(step.nodes[i].order = orders[i]))
            continue;
        if (first)
            follow_plot(json_int(orders[i], "task", -1));
        first = false;
        assert_int_equal(pthread_create(&step.nodes[i].worker, NULL, work, &step.nodes[i]), 0);
    }
    for (size_t i = 0; i < step.level.node_count; i++) {
        if (orders[i]) {
            pthread_join(step.nodes[i].worker, NULL);
            answers[i] = step.nodes[i].answer;
        }
    }
    return true;
}

static void start_node(int index, const unsigned char *key)
{
    struct node *node = &step.nodes[index];
    struct host_node *host = &step.hosts[index];
    snprintf(node->name, sizeof(node->name), "n%d", index);
    *host = (struct host_node){.name = node->name, .address = step.address};
    int listener = listen_on_loopback(step.address, &host->port);
    if (listener < 0)
        skip(); /* a machine without IPv6 */
    hostnet_destroy(node->net);
    node->net = hostnet_create(key, index, listener);
}

static void start_step(int node_count, const char *address)
{
    step.address = address;
    step.level = (struct host_level){.nodes = step.hosts,
                                     .node_count = (size_t)node_count,
                                     .seed = 42,
                                     .patience = 30,
                                     .ask = ask,
                                     .node_gbps = step.node_gbps};
    for (int index = 0; index < node_count; index++)
        start_node(index, KEY);
}

static void harm_node(int index, struct plot plot)
{
    step.relay = relay_create(step.hosts[index].port, &step.hosts[index].port);
    step.plot = plot;
}

static int end_step(void **state)
{
    (void)state;
    relay_destroy(step.relay);
    for (size_t i = 0; i < MOST_NODES; i++)
        hostnet_destroy(step.nodes[i].net);
    findings_clear(&step.found);
    memset(&step, 0, sizeof(step));
    return 0;
}

/* A loaded machine may earn a warning of slowness, so only faults count. */
static void assert_passes(void)
{
    struct check_result result = run_host_level(&step.level, &step.found);
    if (findings_errors(&step.found, 0))
        fail_msg("%s", step.found.items[step.found.count - 1]->message);
    assert_int_equal(result.status, step.found.count ? CHECK_WARN : CHECK_PASS);
    assert_true(result.busbw_gbps > 0);
    for (size_t i = 0; i < step.level.node_count; i++)
        assert_true(step.node_gbps[i] > 0);
}

static const struct finding *assert_fails(const char *kind, const char *excluded)
{
    assert_int_equal(run_host_level(&step.level, &step.found).status, CHECK_FAIL);
    assert_int_equal(findings_errors(&step.found, 0), 1);
    const struct finding *finding = step.found.items[step.found.count - 1];
    assert_string_equal(finding->kind, kind);
    char *names = strlist_join(&finding->exclude, ",");
    assert_string_equal(names, excluded);
    free(names);
    return finding;
}

static void healthy_steps_of_any_size_pass(void **state)
{
    static const int sizes[] = {2, 3, 4, 5, 7, MOST_NODES};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        start_step(sizes[i], "127.0.0.1");
        assert_passes();
        end_step(state);
    }
}

static void nodes_without_a_port_take_no_part(void **state)
{
    (void)state;
    start_step(6, "127.0.0.1");
    step.hosts[0].port = step.hosts[3].port = 0;
    assert_true(run_host_level(&step.level, &step.found).busbw_gbps > 0);
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(step.node_gbps[i] > 0, i != 0 && i != 3);

    harm_node(4, (struct plot){TASK_ALLREDUCE, HARM_SWALLOW, GREETING_BYTES, 0});
    step.level.patience = SHORT_PATIENCE;
    assert_fails("node_mtu", "n4");
}

static void a_full_check_passes_over_ipv6(void **state)
{
    (void)state;
    start_step(3, "::1");
    step.level.full = true;
    assert_passes();
}

static void a_floor_out_of_reach_fails(void **state)
{
    (void)state;
    start_step(2, "127.0.0.1");
    step.level.floor_gbps = 1e6;
    assert_fails("link_below_floor", "");
}

static void a_closed_port_is_named(void **state)
{
    (void)state;
    start_step(3, "127.0.0.1");
    int closed = listen_on_loopback("127.0.0.1", &step.hosts[1].port);
    struct net_address address;
    net_parse("127.0.0.1", step.hosts[1].port, &address);
    close(closed);
    /* Bound and not listening, the port refuses, and nothing else can take it. */
    closed = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(closed, &address.any, address.length), 0);

    char words[64];
    snprintf(words, sizeof(words), "receives from n0 and n2 (port %d: ", step.hosts[1].port);
    assert_non_null(strstr(assert_fails("node_unreachable", "n1")->message, words));
    close(closed);
}

static void a_node_with_another_key_gets_nowhere(void **state)
{
    (void)state;
    start_step(4, "127.0.0.1");
    start_node(0, OTHER_KEY);
    assert_fails("node_unreachable", "n0");
}

static void a_node_that_cannot_serve_is_named(void **state)
{
    (void)state;
    start_step(3, "127.0.0.1");
    step.level.patience = SHORT_PATIENCE;
    struct hostnet *serving = step.nodes[2].net;
    step.nodes[2].net = hostnet_create(KEY, 2, -1);
    assert_fails("host_check_failed", "n2");
    hostnet_destroy(serving);
}

static void lost_large_messages_are_named(void **state)
{
    (void)state;
    start_step(3, "127.0.0.1");
    step.level.patience = SHORT_PATIENCE;
    harm_node(0, (struct plot){TASK_REACH, HARM_SWALLOW, GREETING_BYTES, 0});
    assert_fails("node_mtu", "n0");
}

static void lasting_corruption_is_localised_in_every_phase(void **state)
{
    for (enum order_task task = TASK_REACH; task < TASK_COUNT; task++) {
        start_step(4, "127.0.0.1");
        harm_node(2, (struct plot){task, HARM_FLIP, GREETING_BYTES + 70, 0});
        assert_non_null(strstr(assert_fails("node_corrupt", "n2")->message, "when it receives"));
        end_step(state);
    }
}

static void one_flipped_bit_in_a_timed_stream_fails(void **state)
{
    (void)state;
    start_step(2, "127.0.0.1");
    harm_node(1, (struct plot){TASK_TIME, HARM_FLIP, 999, 1});
    assert_non_null(strstr(assert_fails("link_corrupt", "")->message, "from n0 to n1"));
}

static void one_flipped_bit_in_the_allreduce_fails(void **state)
{
    (void)state;
    start_step(2, "127.0.0.1");
    harm_node(1, (struct plot){TASK_ALLREDUCE, HARM_FLIP, GREETING_BYTES + 40, 1});
    assert_non_null(strstr(assert_fails("allreduce_corrupt", "")->message, "at most 1 of"));
}

static void a_stalled_allreduce_names_the_cause_and_not_those_who_waited(void **state)
{
    (void)state;
    start_step(5, "127.0.0.1");
    step.level.patience = SHORT_PATIENCE;
    harm_node(3, (struct plot){TASK_ALLREDUCE, HARM_SWALLOW, GREETING_BYTES, 0});
    assert_fails("node_mtu", "n3");
}

static void an_allreduce_that_stalls_once_is_tried_again(void **state)
{
    (void)state;
    start_step(3, "127.0.0.1");
    step.level.patience = SHORT_PATIENCE;
    harm_node(1, (struct plot){TASK_ALLREDUCE, HARM_SWALLOW, GREETING_BYTES, 1});
    assert_passes();
    assert_int_equal(step.allreduces, 2);
}

/* Connects to node 0 and sends those bytes. */
static int visit(const void *bytes, size_t length)
{
    struct net_address address;
    net_parse(step.address, step.hosts[0].port, &address);
    int fd = net_connect(&address);
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, LONG_WAIT_MS), 1);
    if (length)
        assert_true(send(fd, bytes, length, MSG_NOSIGNAL) > 0);
    return fd;
}

/* Waits for the server's reaction, and closes. */
static bool gets_a_reply(int fd)
{
    char byte;
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LONG_WAIT_MS), 1);
    bool replied = recv(fd, &byte, 1, 0) == 1;
    close(fd);
    return replied;
}

static void strangers_are_dropped_without_a_word(void **state)
{
    (void)state;
    static const char oversized[1 << 20] = "ddn\1", garbage[] = "GET / HTTP/1.0\r\n\r\n";
    start_step(2, "127.0.0.1");
    assert_false(gets_a_reply(visit(garbage, sizeof(garbage))));
    assert_false(gets_a_reply(visit(oversized, sizeof(oversized))));

    unsigned char bytes[GREETING_BYTES];
    struct greeting greeting = {.purpose = PURPOSE_REACH, .from = 9, .to = 1, .ticket = 1};
    greeting_write(KEY, &greeting, bytes);
    assert_false(gets_a_reply(visit(bytes, sizeof(bytes)))); /* meant for another node */
    greeting.to = 0;
    greeting_write(OTHER_KEY, &greeting, bytes);
    assert_false(gets_a_reply(visit(bytes, sizeof(bytes))));
    greeting_write(KEY, &greeting, bytes);
    assert_true(gets_a_reply(visit(bytes, sizeof(bytes))));
    assert_false(gets_a_reply(visit(bytes, sizeof(bytes)))); /* a replay */
    assert_passes();
}

static void a_crowd_of_silent_strangers_keeps_nobody_out(void **state)
{
    (void)state;
    int silent[SERVER_MAX_STRANGERS + 50];
    start_step(3, "127.0.0.1");
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        silent[i] = visit("dd", i % 2 ? 2 : 0);
    assert_passes();
    for (size_t i = 0; i < COUNT_OF(silent); i++)
        assert_false(gets_a_reply(silent[i]));
}

static void malformed_orders_are_refused(void **state)
{
    (void)state;
#define COMMON "{\"tag\":1,\"patience\":100,\"limit\":100,"
#define PEER "\"peers\":[1,\"127.0.0.1\",0]"
    static const char *const orders[] = {
        "[]",
        COMMON "\"task\":9," PEER "}",
        COMMON "\"task\":0,\"peers\":[]}",
        COMMON "\"task\":0,\"peers\":[1,2,3]}",
        COMMON "\"task\":0,\"peers\":[1,\"127.0.0.1\",65536]}",
        COMMON "\"task\":2," PEER ",\"nodes\":2,\"chunk\":1073741824,\"chunks\":1}",
        COMMON "\"task\":2," PEER ",\"nodes\":2,\"chunk\":100,\"chunks\":1}",
        COMMON "\"task\":2," PEER ",\"nodes\":4,\"chunk\":128,\"chunks\":1}",
    };
    start_step(1, "127.0.0.1");
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        json_t *order = json_loads(orders[i], 0, NULL);
        assert_non_null(order);
        json_t *answer = hostnet_execute(step.nodes[0].net, order);
        assert_string_equal(json_text(answer, "error"), "the order is malformed");
        json_decref(order);
        json_decref(answer);
    }
}

#define STEP_TEST(name) cmocka_unit_test_teardown(name, end_step)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STEP_TEST(healthy_steps_of_any_size_pass),
        STEP_TEST(nodes_without_a_port_take_no_part),
        STEP_TEST(a_full_check_passes_over_ipv6),
        STEP_TEST(a_floor_out_of_reach_fails),
        STEP_TEST(a_closed_port_is_named),
        STEP_TEST(a_node_with_another_key_gets_nowhere),
        STEP_TEST(a_node_that_cannot_serve_is_named),
        STEP_TEST(lost_large_messages_are_named),
        STEP_TEST(lasting_corruption_is_localised_in_every_phase),
        STEP_TEST(one_flipped_bit_in_a_timed_stream_fails),
        STEP_TEST(one_flipped_bit_in_the_allreduce_fails),
        STEP_TEST(a_stalled_allreduce_names_the_cause_and_not_those_who_waited),
        STEP_TEST(an_allreduce_that_stalls_once_is_tried_again),
        STEP_TEST(strangers_are_dropped_without_a_word),
        STEP_TEST(a_crowd_of_silent_strangers_keeps_nobody_out),
        STEP_TEST(malformed_orders_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* test_request.c - the plugin's request to the agent, and the agent's reply. */
#include "common/launch/reply.h"
#include "common/launch/request.h"
#include "tests/unit/table.h"

/* In the tables a | stands for the NUL that ends a record. */
static struct text records(const char *text)
{
    struct text bytes = {0};
    for (; *text; text++)
        text_append(&bytes, *text == '|' ? "" : text, 1);
    return bytes;
}

static void a_request_survives_the_round_trip(void **state)
{
    (void)state;
    static struct request sent = {.rendezvous.secret = "key",
                                  .layout.rank = 5,
                                  .layout.world_size = 8,
                                  .layout.node = 1,
                                  .layout.node_count = 2,
                                  .layout.local_id = 1,
                                  .layout.local_ranks = "4,5,6,7",
                                  .layout.node_list = "n[1-2]",
                                  .layout.heterogeneous = true,
                                  .rendezvous.use_pmix = true},
                          got;
    char error[OPTION_ERROR_SIZE];
    options_init(&sent.options);
    assert_true(options_set_site(&sent.options, "report=a=b %j", error));
    assert_true(options_set_site(&sent.options, "ports=2000-2100", error));
    sent.argv = words_of("sh -c a~b\nc");
    strlist_add(&sent.argv, "");
    sent.env = words_of("A=1 rank=9 B=\xff");

    struct text bytes = {0}, again = {0};
    request_encode(&sent, &bytes);
    assert_true(request_decode(&got, bytes.data, bytes.length));
    assert_true(got.layout.rank == 5 && got.layout.heterogeneous && got.rendezvous.use_pmix &&
                !got.origin.batch);
    assert_string_equal(got.slurm.job, "");
    assert_int_equal(got.argv.count, 4);
    assert_string_equal(got.argv.items[2], "a b\nc");
    assert_string_equal(env_get(got.env.items, "B"), "\xff");
    assert_memory_equal(&got.options, &sent.options, sizeof(got.options));
    request_encode(&got, &again);
    assert_int_equal(again.length, bytes.length);
    assert_memory_equal(again.data, bytes.data, bytes.length);
    request_clear(&sent);
    request_clear(&got);
    free(bytes.data);
    free(again.data);
}

static bool decodes(const char *addition)
{
    static struct request request;
    char *text = must_format("secret=k|world_size=2|node_count=2|%s", addition);
    struct text bytes = records(text);
    bool valid = request_decode(&request, bytes.data, bytes.length);
    request_clear(&request);
    free(bytes.data);
    free(text);
    return valid;
}

static void a_request_that_does_not_add_up_is_refused(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "rank=1",
        "secret=|",
        "rank=2|",
        "rank=-1|",
        "rank=x|",
        "node=2|",
        "local_id=1024|",
        "node_count=16385|",
        "world_size=1048577|",
        "ranks=1|",
        "coordinator_port=65536|",
        "option=check=x|",
        "|",
    };
    assert_true(decodes("rank=1|node=1|local_id=1023|coordinator_port=65535|"));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (decodes(bad[i]))
            fail_msg("%s was taken", bad[i]);
    char *huge = must_format("env=%0*d|", REQUEST_MAX_BYTES, 0);
    assert_false(decodes(huge));
    free(huge);
}

static struct reply reply;

/* A byte at a time, as a socket may deliver it. */
static bool feed(const char *text)
{
    struct text bytes = records(text);
    bool valid = true;
    for (size_t i = 0; valid && i < bytes.length; i++)
        valid = reply_feed(&reply, bytes.data + i, 1);
    free(bytes.data);
    return valid;
}

static int clear_reply(void **state)
{
    (void)state;
    reply_clear(&reply);
    return 0;
}

static void a_reply_is_read_up_to_its_exit(void **state)
{
    (void)state;
    assert_true(feed("beat|joined|set A=b=c|unset RANK|cpus 0-3|memory 1|planned|"));
    assert_false(reply.complete);
    assert_true(feed("exit 75|set LATE=1|"));
    assert_true(reply.complete && reply.joined && reply.planned && reply.status == 75);
    assert_true(reply.has_memory_node && reply.memory_node == 1);
    assert_string_equal(reply.cpus, "0-3");
    assert_row_list("set", &reply.set, "A=b=c");
    assert_row_list("unset", &reply.unset, "RANK");
}

static void a_reply_of_another_form_is_refused(void **state)
{
    static const char *const bad[] = {
        "version 2|", "set A|",  "set =1|",      "set a b=1|",     "unset A=1|",
        "exit 1|",    "exit x|", "memory 1024|", "cpus 0|cpus 1|", "|",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        clear_reply(state);
        if (feed(bad[i]) || reply.complete)
            fail_msg("%s was taken", bad[i]);
    }
}

static void a_reply_has_limits(void **state)
{
    char *longest = must_format("set A=%0*d|", REPLY_MAX_RECORD - 7, 0);
    for (int i = 0; i < REPLY_MAX_BYTES / REPLY_MAX_RECORD; i++)
        assert_true(feed(longest));
    assert_true(feed("beat|"));
    assert_false(feed("joined|"));

    clear_reply(state);
    assert_true(feed("set "));
    assert_false(feed(longest));
    free(longest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_survives_the_round_trip),
        cmocka_unit_test(a_request_that_does_not_add_up_is_refused),
        cmocka_unit_test_teardown(a_reply_is_read_up_to_its_exit, clear_reply),
        cmocka_unit_test_teardown(a_reply_of_another_form_is_refused, clear_reply),
        cmocka_unit_test_teardown(a_reply_has_limits, clear_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

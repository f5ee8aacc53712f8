/* test_text.c - strings, environments and node lists. */
#include "common/base/hostlist.h"
#include "tests/unit/table.h"

static void a_number_is_whole_and_in_range(void **state)
{
    (void)state;
    static const char *const bad[] = {NULL, "",   "-",  " 1",  "1 ",  "+1",
                                      "1x", "11", "-6", "0x1", "1.0", "99999999999999999999"};
    long value = 3;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_to_long(bad[i], -5, 10, &value));
    assert_int_equal(value, 3);
    assert_true(text_to_long("010", -5, 10, &value) && value == 10);
    assert_true(text_to_long("-5", -5, 10, &value) && value == -5);
}

static void only_printable_utf8_is_kept(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"n\xc5\x93ud \xe2\x82\xac \xf0\x9f\x98\x80", "n\xc5\x93ud \xe2\x82\xac \xf0\x9f\x98\x80"},
        {"a\tb\n\033[2J\177", "a?b??[2J?"},
        {"\xc2\x9b", "??"},             /* a terminal's other escape */
        {"\xc0\xaf", "??"},             /* overlong */
        {"\xed\xa0\x80", "???"},        /* a surrogate */
        {"\xf4\x90\x80\x80", "????"},   /* beyond Unicode */
        {"\xff\x80 \xe2\x82", "?? ??"}, /* stray, and cut short */
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(rows[i][1], text_make_printable(must_strdup(rows[i][0])), rows[i][1]);
}

static void a_text_grows_and_is_handed_over(void **state)
{
    (void)state;
    struct text text = {0};
    assert_row("nothing", text_take(&text), "");
    for (int i = 0; i < 1000; i++)
        text_printf(&text, "%03d", i);
    assert_int_equal(text.length, 3000);
    assert_string_equal(text.data + 2994, "998999");
    free(text_take(&text));
    assert_null(text.data);
    assert_null(text_read_file("/", 10));
}

static void an_environment_goes_by_whole_names(void **state)
{
    (void)state;
    struct strlist env = words_of("RANKS=1 RANK=2 A= RANK=3");
    assert_string_equal(env_get(env.items, "RANK"), "2");
    assert_string_equal(env_get(env.items, "A"), "");
    assert_null(env_get(env.items, "RAN"));
    assert_null(env_get(NULL, "A"));
    env_set(&env, "RANK", "4");
    env_set(&env, "A", NULL);
    assert_row_list("the environment", &env, "RANKS=1 RANK=4");
}

static void node_lists_expand_in_order(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", ""},
        {"b,a", "b a"},
        {"n[8-10,3],login", "n8 n9 n10 n3 login"},
        {"gpu-a-[009-010]", "gpu-a-009 gpu-a-010"},
        {"r[1-2]n[1,3]-ib", "r1n1-ib r1n3-ib r2n1-ib r2n3-ib"},
    };
    static const char *const bad[] = {"n[",   "n]",    "n[]",  "n[2-1]",        "n[1,]",
                                      "n[a]", "n[1-]", "a,,b", "n[1234567890]", "n[0-65536]"};
    struct strlist names = {0};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_true(hostlist_expand(rows[i][0], &names));
        assert_row_list(rows[i][0], &names, rows[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        if (hostlist_expand(bad[i], &names))
            fail_msg("%s was taken", bad[i]);
        strlist_clear(&names);
    }
}

static void node_lists_compress_sorted_and_without_repeats(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"", ""},
        {"n2 n2", "n2"},
        {"n10 n9 n1 n3 n2", "n[1-3,9-10]"},
        {"g010 g009 g9", "g[9,009-010]"},
        {"n1 n login n2", "login,n,n[1-2]"},
        {"r1n2 r2n1 r1n1", "r1n[1-2],r2n1"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct strlist names = words_of(rows[i][0]);
        assert_row(rows[i][0], hostlist_compress(&names), rows[i][1]);
        strlist_clear(&names);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_is_whole_and_in_range),
        cmocka_unit_test(only_printable_utf8_is_kept),
        cmocka_unit_test(a_text_grows_and_is_handed_over),
        cmocka_unit_test(an_environment_goes_by_whole_names),
        cmocka_unit_test(node_lists_expand_in_order),
        cmocka_unit_test(node_lists_compress_sorted_and_without_repeats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

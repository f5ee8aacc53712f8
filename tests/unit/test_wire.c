/* test_wire.c - structs as JSON: the codec, and the forms that earlier releases wrote. */
#include "agent/protocol/messages.h"
#include "common/findings/report.h"
#include "tests/unit/table.h"

#include <glob.h>

enum colour { GREY, RED };

struct sample {
    bool flag;
    int port;
    size_t size;
    enum colour colour;
    double rate;
    const char *text;
    char brief[4];
    long *numbers;
    size_t count;
};

static const char *const colours[] = {"grey", "red", NULL};

#define WIRE_OWNER struct sample
static WIRE_TYPE(sample_type, WIRE(flag), WIRE(port, .unset = -1), WIRE(size),
                 WIRE(colour, .names = colours), WIRE(rate), WIRE(text), WIRE(brief),
                 WIRE_ARRAY(numbers, count));
#undef WIRE_OWNER

/* In the tables a ' stands for a ". */
static char *swap_quotes(char *text, char from, char to)
{
    for (char *at = text; (at = strchr(at, from));)
        *at = to;
    return text;
}

static json_t *parse(const char *row)
{
    char *text = swap_quotes(must_strdup(row), '\'', '"');
    json_t *json = json_loads(text, 0, NULL);
    free(text);
    assert_non_null(json);
    return json;
}

/* Consumes `json`. */
static void assert_json(const char *row, json_t *json, const char *expected)
{
    assert_row(row, swap_quotes(json_dumps(json, JSON_COMPACT), '"', '\''), expected);
    json_decref(json);
}

static void what_is_missing_or_malformed_gets_its_default(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"{}", "{}"},
        {"[1]", "{}"},
        {"{'port':0,'later':1}", "{'port':0}"},
        {"{'flag':true,'size':9,'colour':'red','rate':2}",
         "{'flag':true,'size':9,'colour':'red','rate':2.0}"},
        {"{'flag':1,'port':'1','size':-1,'colour':1,'rate':'1','text':1,'numbers':1}", "{}"},
        {"{'port':2147483648,'colour':'blue'}", "{}"},
        {"{'text':'a\\nb','brief':'abcdef'}", "{'text':'a?b','brief':'abc'}"},
        {"{'numbers':[0,'x',-4294967296]}", "{'numbers':[0,0,-4294967296]}"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct sample sample;
        json_t *json = parse(rows[i][0]);
        wire_decode(&sample_type, json, &sample);
        json_decref(json);
        assert_non_null(sample.text);
        assert_json(rows[i][0], wire_encode(&sample_type, &sample), rows[i][1]);
        wire_clear(&sample_type, &sample);
    }
}

/* As release 0.1.0 writes and reads them, where a missing number often means -1. */
static void the_messages_of_a_mixed_step_keep_their_form(void **state)
{
    (void)state;
    static const char *const rows[] = {
        "{'version':'0.1.0','name':'n1','node':0,'ranks':[0,1],'port':28000,'by_pmix':true,'op':'"
        "hello'}",
        "{'name':'n1','op':'welcome'}",
        "{'missing':[],'op':'present'}",
        "{'rank':0,'end':1,'op':'lost'}",
        "{'groups':7,'master_addr':'n1','master_port':1,'jax_port':2,'node_rank':0,'tasks_per_node'"
        ":0,'gpu_offset':0,'gpu_total':0,'op':'plan'}",
        "{'op':'doomed'}",
        "{'status':78,'forget':true,'findings':[],'op':'final'}",
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        json_t *json = parse(rows[i]);
        struct message message = message_decode(json);
        assert_json(rows[i], message_encode(&message), rows[i]);
        message_clear(&message);
        json_decref(json);
    }
}

static void stored_reports_open_whole(void **state)
{
    (void)state;
    glob_t files;
    assert_int_equal(glob(SOURCE_DIR "/tests/tools/reports/*.json", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct report report;
        json_t *stored = json_load_file(files.gl_pathv[i], 0, NULL);
        wire_decode(&report_type, stored, &report);
        json_t *again = wire_encode(&report_type, &report);
        if (!json_equal(stored, again))
            fail_msg("%s came back as %s", files.gl_pathv[i], json_dumps(again, JSON_INDENT(1)));
        wire_clear(&report_type, &report);
        json_decref(stored);
        json_decref(again);
    }
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_missing_or_malformed_gets_its_default),
        cmocka_unit_test(the_messages_of_a_mixed_step_keep_their_form),
        cmocka_unit_test(stored_reports_open_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

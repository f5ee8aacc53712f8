/* test_session.c - the sealed session and contact address, with both ends in memory. */
#include "common/net/contact.h"
#include "common/net/session.h"
#include "common/wire/json.h"
#include "tests/unit/table.h"

#include <sodium.h>

static struct key key, other_key;
static struct session server, client;

static int start_both(void **state)
{
    (void)state;
    session_start(&server, &key, true);
    session_start(&client, &key, false);
    return 0;
}

static int clear_both(void **state)
{
    (void)state;
    session_clear(&server);
    session_clear(&client);
    return 0;
}

static enum session_step receive(struct session *to, const void *bytes, size_t length)
{
    json_t *message = NULL;
    text_append(&to->input, bytes, length);
    enum session_step step = session_read(to, &message);
    json_decref(message);
    return step;
}

/* What the session has to send, which then counts as sent. */
static struct text take_output(struct session *from)
{
    struct text bytes = {0};
    text_append(&bytes, from->output.data, from->output.length);
    session_sent(from, bytes.length);
    return bytes;
}

static enum session_step deliver(struct session *from, struct session *to)
{
    struct text bytes = take_output(from);
    enum session_step step = receive(to, bytes.data, bytes.length);
    free(bytes.data);
    return step;
}

static void shake_hands(void)
{
    assert_int_equal(deliver(&server, &client), SESSION_NEEDS_INPUT);
    assert_int_equal(deliver(&client, &server), SESSION_OPENED);
    assert_int_equal(deliver(&server, &client), SESSION_OPENED);
}

static json_t *message_of(size_t letters)
{
    char *text = memset(must_calloc(letters + 1, 1), 'x', letters);
    json_t *message = json_pack("{ss}", "a", text);
    free(text);
    return message;
}

static bool write_letters(struct session *session, size_t letters)
{
    json_t *message = message_of(letters);
    bool written = session_write(session, message);
    json_decref(message);
    return written;
}

static void a_message_arrives_whole_and_unreadable_on_the_way(void **state)
{
    (void)state;
    shake_hands();
    assert_true(write_letters(&client, 16));
    struct text frame = take_output(&client);
    assert_null(memmem(frame.data, frame.length, "xxxxxxxx", 8));
    for (size_t i = 0; i + 1 < frame.length; i++)
        assert_int_equal(receive(&server, frame.data + i, 1), SESSION_NEEDS_INPUT);
    json_t *message = NULL;
    text_append(&server.input, frame.data + frame.length - 1, 1);
    assert_int_equal(session_read(&server, &message), SESSION_MESSAGE);
    assert_string_equal(json_text(message, "a"), "xxxxxxxxxxxxxxxx");
    assert_true(session_write(&server, NULL));
    assert_int_equal(deliver(&server, &client), SESSION_HEARTBEAT);
    json_decref(message);
    free(frame.data);
}

static void a_client_with_another_key_gets_no_proof(void **state)
{
    (void)state;
    session_start(&client, &other_key, false);
    deliver(&server, &client);
    assert_int_equal(deliver(&client, &server), SESSION_STRANGER);
    assert_int_equal(server.output.length, 0);
}

static void another_programs_port_is_sent_nothing(void **state)
{
    (void)state;
    static const char banner[] = "220 some other service is ready\r\n";
    assert_int_equal(receive(&client, banner, sizeof(banner)), SESSION_STRANGER);
    assert_int_equal(client.output.length, 0);
}

static void a_proof_serves_once_and_in_one_direction(void **state)
{
    (void)state;
    deliver(&server, &client);
    struct text proof = take_output(&client);
    assert_int_equal(receive(&client, proof.data + SESSION_NONCE_BYTES, KEY_BYTES),
                     SESSION_STRANGER);
    assert_int_equal(receive(&server, proof.data, proof.length), SESSION_OPENED);
    session_clear(&server);
    session_start(&server, &key, true);
    assert_int_equal(receive(&server, proof.data, proof.length), SESSION_STRANGER);
    free(proof.data);
}

static void a_frame_serves_once_and_in_one_direction(void **state)
{
    (void)state;
    shake_hands();
    write_letters(&client, 1);
    struct text frame = take_output(&client);
    assert_int_equal(receive(&server, frame.data, frame.length), SESSION_MESSAGE);
    assert_int_equal(receive(&server, frame.data, frame.length), SESSION_DAMAGED);
    assert_int_equal(receive(&client, frame.data, frame.length), SESSION_DAMAGED);
    free(frame.data);
}

static void a_flipped_bit_is_noticed(void **state)
{
    (void)state;
    shake_hands();
    write_letters(&client, 8);
    client.output.data[client.output.length - 4] ^= 1;
    assert_int_equal(deliver(&client, &server), SESSION_DAMAGED);
}

static void an_oversized_message_is_neither_sent_nor_awaited(void **state)
{
    (void)state;
    size_t most = SESSION_MAX_MESSAGE - strlen("{\"a\":\"\"}");
    shake_hands();
    assert_false(write_letters(&client, most + 1));
    assert_true(write_letters(&client, most));
    assert_int_equal(deliver(&client, &server), SESSION_MESSAGE);
    assert_int_equal(receive(&server, "\0\x10\0\1", 4), SESSION_DAMAGED);
}

static void a_contact_opens_only_whole_and_with_its_key(void **state)
{
    (void)state;
    json_t *content = message_of(256), *huge = message_of(CONTACT_MAX_TEXT / 2);
    char *sealed = contact_seal(&key, content), *again = contact_seal(&key, content);
    json_t *opened = contact_open(&key, sealed);
    assert_true(json_equal(opened, content));
    assert_string_not_equal(sealed, again);
    assert_null(strstr(sealed, "7878787878787878"));
    assert_null(contact_open(&other_key, sealed));
    assert_null(contact_seal(&key, huge));

    char *padded = must_format("%s%0*d", sealed, CONTACT_MAX_TEXT, 0);
    assert_null(contact_open(&key, padded));
    assert_null(contact_open(&key, sealed + 2));
    assert_null(contact_open(&key, ""));
    assert_null(contact_open(&key, "not hex"));
    sealed[100] = sealed[100] == '0' ? '1' : '0';
    assert_null(contact_open(&key, sealed));
    json_decref(content);
    json_decref(huge);
    json_decref(opened);
    free(sealed);
    free(again);
    free(padded);
}

#define session_test(name) cmocka_unit_test_setup_teardown(name, start_both, clear_both)

int main(void)
{
    if (sodium_init() < 0)
        return EXIT_FAILURE;
    key = key_from_secret("this step");
    other_key = key_from_secret("another step");
    const struct CMUnitTest tests[] = {
        session_test(a_message_arrives_whole_and_unreadable_on_the_way),
        session_test(a_client_with_another_key_gets_no_proof),
        session_test(another_programs_port_is_sent_nothing),
        session_test(a_proof_serves_once_and_in_one_direction),
        session_test(a_frame_serves_once_and_in_one_direction),
        session_test(a_flipped_bit_is_noticed),
        session_test(an_oversized_message_is_neither_sent_nor_awaited),
        cmocka_unit_test(a_contact_opens_only_whole_and_with_its_key),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

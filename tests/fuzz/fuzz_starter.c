/* fuzz_starter.c - what the starter reads besides the reply: its state, the program's words, and
 * the helper's order to start a probe. */
#include "common/launch/apptainer.h"
#include "common/launch/delegate.h"
#include "common/launch/starter_state.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void read_state(const char *bytes, size_t length)
{
    static struct starter_state state;
    static struct request request;
    enum state_verdict verdict = state_decode(&state, &request, bytes, length);
    REQUIRE(memchr(state.version, '\0', sizeof(state.version)));
    REQUIRE(memchr(state.program, '\0', sizeof(state.program)));
    REQUIRE(memchr(state.helper, '\0', sizeof(state.helper)));
    /* A negative id would have kill() reach a whole group. */
    if (verdict == STATE_VALID)
        REQUIRE(state.link.pid >= 0 && state.logger >= 0 && *request.rendezvous.secret);
    request_clear(&request);
}

/* The state's fixed part is longer than most inputs, so the input fills its end and what follows.
 */
static void read_as_end_of_state(const uint8_t *data, size_t size)
{
    static const struct starter_state blank = {.version = PACKAGE_VERSION};
    struct text bytes = {0};
    text_append(&bytes, &blank, offsetof(struct starter_state, link));
    text_append(&bytes, data, size);
    read_state(bytes.data, bytes.length);
    free(bytes.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_state((const char *)data, size);
    read_as_end_of_state(data, size);

    struct delegate_order order = {0};
    if (delegate_decode(&order, (const char *)data, size))
        REQUIRE(order.argv.items[0] && !order.argv.items[order.argv.count]);
    delegate_clear(&order);

    struct strlist words = fuzz_words(data, size);
    size_t program = apptainer_find_program(words.items);
    REQUIRE(program == 0 || (program >= 3 && program < words.count));
    REQUIRE(program == 0 || words.items[program - 1][0] != '-');
    strlist_clear(&words);
    return 0;
}

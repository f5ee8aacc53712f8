/* fuzz_starter.c - what the starter reads besides the reply: the program's words, and
 * the agent's order to start a probe. */
#include "common/launch/apptainer.h"
#include "common/launch/delegate.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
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

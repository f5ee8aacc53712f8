/* fuzz_reply.c - the agent's reply, which the plugin applies to the task. */
#include "common/base/status.h"
#include "common/launch/reply.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* Also what a broken reply left behind, since the program may still be run. */
static void check_contents(const struct reply *reply)
{
    for (size_t i = 0; i < reply->set.count; i++) {
        const char *entry = reply->set.items[i], *equals = strchr(entry, '=');
        REQUIRE(equals && equals > entry && strlen(entry) < REPLY_MAX_RECORD);
    }
    for (size_t i = 0; i < reply->unset.count; i++)
        REQUIRE(*reply->unset.items[i] && !strchr(reply->unset.items[i], '='));
    REQUIRE(!reply->complete || reply->status == 0 || reply->status == STATUS_FAULT ||
            reply->status == STATUS_REFUSED);
    REQUIRE(reply->memory_node >= 0 && reply->memory_node < 1024);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct reply whole, bytewise;
    bool valid = reply_feed(&whole, (const char *)data, size), valid_bytewise = true;
    for (size_t i = 0; i < size && valid_bytewise; i++)
        valid_bytewise = reply_feed(&bytewise, (const char *)data + i, 1);
    check_contents(&whole);

    /* How the bytes were cut into reads makes no difference. */
    REQUIRE(valid == valid_bytewise && whole.complete == bytewise.complete);
    REQUIRE(fuzz_same_lists(&whole.set, &bytewise.set) && whole.status == bytewise.status);
    reply_clear(&whole);
    reply_clear(&bytewise);
    return 0;
}

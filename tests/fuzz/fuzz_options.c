/* fuzz_options.c - a flag's or a variable's value, tried as every option. */
#include "common/base/options.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

/* Byte for byte, since options_init() clears the padding too. */
static bool same_options(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct options)) == 0;
}

static void check_ranges(const struct options *options)
{
    REQUIRE(options->check <= CHECKS_FULL && options->bind <= BIND_NONE);
    REQUIRE(options->env <= ENV_NONE && options->on_fail <= ON_FAIL_REQUEUE);
    REQUIRE(options->bootstrap <= BOOTSTRAP_DIRECT);
    REQUIRE(options->ports.first >= 1024 && options->ports.last <= 65535);
    REQUIRE(options->ports.last - options->ports.first + 1 >= OPTION_MIN_PORTS);
    struct timeouts timeouts = options_timeouts(options);
    REQUIRE(timeouts.link >= 1 && timeouts.arrival <= 86400);
    REQUIRE(options_floor(options, "gpu") >= 0 && options_floor(options, NULL) < 1e12);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct options options, other;
    char *value = fuzz_text(data, size), error[OPTION_ERROR_SIZE];
    for (enum option_id id = 0; id < OPTION_COUNT; id++) {
        options_init(&options);
        options_init(&other);
        if (options_set(&options, id, value, "--flag", error)) {
            /* slurmstepd and the agent get the text, and must come to the same settings. */
            REQUIRE(options_set(&other, id, options.text[id], "--flag", error));
            check_ranges(&options);
        } else {
            REQUIRE(strncmp(error, "--flag=", 7) == 0 && fuzz_is_printable(error));
        }
        REQUIRE(same_options(&options, &other));
    }
    free(value);
    return 0;
}

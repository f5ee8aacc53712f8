/* fuzz_plugstack.c - the plugin's arguments in plugstack.conf, which slurmd reads as root. */
#include "common/base/options.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct options all, valid_only;
    char error[OPTION_ERROR_SIZE] = "", first[OPTION_ERROR_SIZE] = "", later[OPTION_ERROR_SIZE];
    struct strlist words = fuzz_words(data, size);
    options_init(&all);
    options_init(&valid_only);
    bool valid = options_read_site(&all, (int)words.count, words.items, error);
    REQUIRE(valid == !*error && fuzz_is_printable(error));

    /* The first typo is the one that is told, and no typo costs another setting. */
    for (size_t i = 0; i < words.count; i++) {
        static struct options scratch;
        options_init(&scratch);
        if (options_set_site(&scratch, words.items[i], *first ? later : first))
            REQUIRE(options_set_site(&valid_only, words.items[i], later));
    }
    REQUIRE(strcmp(error, first) == 0);
    REQUIRE(memcmp(all.text, valid_only.text, sizeof(all.text)) == 0);
    REQUIRE(all.on == valid_only.on && all.enabled == valid_only.enabled);
    REQUIRE(!all.max_timeout || options_timeouts(&all).arrival <= (double)all.max_timeout);
    strlist_clear(&words);
    return 0;
}

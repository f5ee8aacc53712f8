/* fuzz_hostlist.c - Slurm's node lists: expanding one, and compressing the names again. */
#include "common/base/hostlist.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum { ROOM = 64 };

/* Expands into a list that is nearly full, so that the limit is reached often and cheaply. */
static bool expand_near_limit(const char *list, struct strlist *names)
{
    static struct strlist crowded;
    while (crowded.count < HOSTLIST_MAX_NAMES - ROOM)
        strlist_add(&crowded, "");
    bool valid = hostlist_expand(list, &crowded);
    REQUIRE(crowded.count <= HOSTLIST_MAX_NAMES);
    while (crowded.count > HOSTLIST_MAX_NAMES - ROOM) {
        char *name = crowded.items[--crowded.count];
        strlist_add(names, name);
        free(name);
    }
    return valid;
}

static bool covers(const struct strlist *list, const struct strlist *names)
{
    bool all = true;
    for (size_t i = 0; all && i < names->count; i++)
        all = strlist_has(list, names->items[i]);
    return all;
}

/* A message's --exclude= must name exactly the nodes that it blames. */
static void check_round_trip(const struct strlist *names)
{
    struct strlist again = {0};
    char *list = hostlist_compress(names);
    REQUIRE(hostlist_expand(list, &again));
    REQUIRE(again.count <= names->count && covers(&again, names) && covers(names, &again));
    strlist_clear(&again);
    free(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct strlist words = fuzz_words(data, size), names = {0};
    bool valid = expand_near_limit(words.items[0], &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        REQUIRE(*name && strlen(name) <= HOSTLIST_MAX_NAME && !strpbrk(name, "[],"));
    }
    if (valid)
        check_round_trip(&names);

    /* Names also come from other nodes, as any text. */
    free(hostlist_compress(&words));
    strlist_clear(&names);
    strlist_clear(&words);
    return 0;
}

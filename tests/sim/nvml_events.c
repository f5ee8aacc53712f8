/* nvml_events.c - what happens to the simulated GPUs while a program runs. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/node.h"
#include "tests/sim/nvml_events.h"

#include <stdlib.h>
#include <string.h>

static bool concerns(const struct strlist *words, int gpu, const char *kind)
{
    long index;

    return words->count >= 3 && strcmp(words->items[2], kind) == 0 &&
           (strcmp(words->items[0], "*") == 0 || strcmp(words->items[0], node_host()) == 0) &&
           (strcmp(words->items[1], "*") == 0 || text_to_long(words->items[1], gpu, gpu, &index));
}

size_t events_all(int gpu, const char *kind, long numbers[EVENTS_MAX])
{
    const char *path = getenv("DDP_SIM_EVENTS");
    char *text = path ? text_read_file(path, 1 << 20) : NULL;
    struct strlist lines = {0};
    size_t count = 0;

    strlist_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count && count < EVENTS_MAX; i++) {
        struct strlist words = {0};

        strlist_split(&words, lines.items[i], " =");
        if (concerns(&words, gpu, kind))
            numbers[count++] = words.count > 3 ? strtol(words.items[words.count - 1], NULL, 10) : 1;
        strlist_clear(&words);
    }
    strlist_clear(&lines);
    free(text);
    return count;
}

long events_last(int gpu, const char *kind, long otherwise)
{
    long numbers[EVENTS_MAX];
    size_t count = events_all(gpu, kind, numbers);

    return count > 0 ? numbers[count - 1] : otherwise;
}

/* fuzz.c - what the fuzz targets share. */
#include "common/base/text.h"
#include "common/findings/print.h"
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    size_t length = strnlen((const char *)data, size);
    return memcpy(must_calloc(length + 1, 1), data, length);
}

struct strlist fuzz_words(const uint8_t *data, size_t size)
{
    struct strlist words = {0};
    for (size_t at = 0; at <= size;) {
        char *word = fuzz_text(data + at, size - at);
        strlist_add(&words, word);
        at += strlen(word) + 1;
        free(word);
    }
    return words;
}

bool fuzz_is_printable(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0))
            return false;
    json_t *string = json_string(text);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

bool fuzz_prints_safely(const struct findings *findings)
{
    struct strlist lines = {0};
    char *text = print_format_findings(findings);
    bool safe = true;
    strlist_split(&lines, text, "\n");
    for (size_t i = 0; i < lines.count; i++)
        safe &= text_after(lines.items[i], "ddp: ") && fuzz_is_printable(lines.items[i]);
    strlist_clear(&lines);
    free(text);
    return safe;
}

bool fuzz_same_lists(const struct strlist *a, const struct strlist *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->items[i], b->items[i]) == 0;
    return same;
}

/* table.h - cmocka, and what tests that are driven by a table of text share. */
#pragma once

#include "common/base/strlist.h"
#include "common/base/text.h"

#include <setjmp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The words of `line`. A ~ stands for a space within a word. */
static inline struct strlist words_of(const char *line)
{
    struct strlist words = {0};
    strlist_split(&words, line, " ");
    for (size_t i = 0; i < words.count; i++)
        for (char *tilde; (tilde = strchr(words.items[i], '~'));)
            *tilde = ' ';
    return words;
}

/* Compares and frees a result, and names the table's row if it is wrong. */
static inline void assert_row(const char *row, char *result, const char *expected)
{
    if (strcmp(result, expected) != 0)
        fail_msg("for \"%s\"\nexpected \"%s\"\n but got \"%s\"", row, expected, result);
    free(result);
}

/* The same for a list, which it clears, against its items joined by spaces. */
static inline void assert_row_list(const char *row, struct strlist *result, const char *expected)
{
    assert_row(row, strlist_join(result, " "), expected);
    strlist_clear(result);
}

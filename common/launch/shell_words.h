/* shell_words.h - one word of a shell script, expanded as far as that can be known beforehand. */
#pragma once

#include "common/base/strlist.h"

/* Marks that stand in a word for what only the running script can tell. */
#define SHELL_UNKNOWN "\1"
#define SHELL_BY_NODE "\2"   /* differs from node to node */
#define SHELL_OWN_HOST "\3"  /* the node's own name or address */
#define SHELL_NEXT_ITEM "\4" /* in a variable's value: parts the items of an array */

/* Starts zeroed. */
struct shell {
    struct strlist variables; /* NAME=VALUE; the arguments are 0 and the array @ */
    struct strlist changed;   /* the names of those that a script sets or unsets */
    bool sourced;             /* a variable that is not listed may be set all the same */
    size_t expanded;          /* bytes so far; past a limit, all variables are unknown */
};

bool shell_is_known(const char *word);
bool shell_differs_by_node(const char *word);

/* The length of the variable's name that `text` starts with, or 0. */
size_t shell_name_length(const char *text);

/* Appends the fields of the word at `at`, exactly one unless `split`, and returns its end. */
const char *shell_read_word(struct shell *shell, const char *at, bool split, struct strlist *out);

/* What follows the bracket that closes the one at `open`. */
const char *shell_skip_brackets(const char *open);

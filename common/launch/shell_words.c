/* shell_words.c - quotes, variables and substitutions. Nothing is ever run. */
#include "common/base/text.h"
#include "common/launch/shell_words.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MAX_EXPANDED (1 << 20)

struct word {
    struct shell *shell;
    struct strlist *fields;
    struct text field;
    bool split, quoted, begun;
};

bool shell_is_known(const char *word)
{
    return !strpbrk(word, SHELL_UNKNOWN SHELL_BY_NODE SHELL_OWN_HOST);
}

bool shell_differs_by_node(const char *word)
{
    return strpbrk(word, SHELL_BY_NODE SHELL_OWN_HOST) != NULL;
}

size_t shell_name_length(const char *text)
{
    size_t length = 0;
    while (text[length] == '_' || isalpha((unsigned char)text[length]) ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

const char *shell_skip_brackets(const char *open)
{
    char close = *open == '(' ? ')' : '}';
    const char *at = open + 1;
    for (size_t depth = 1; *at && depth > 0; at++)
        depth += *at == *open ? 1 : *at == close ? (size_t)-1 : 0;
    return at;
}

static void end_field(struct word *word)
{
    char *field = text_take(&word->field);
    if (word->begun)
        strlist_add(word->fields, field);
    word->begun = false;
    free(field);
}

static void add_bytes(struct word *word, const char *bytes, size_t length)
{
    text_append(&word->field, bytes, length);
    word->begun = true;
}

static void add_value(struct word *word, const char *value)
{
    word->shell->expanded += strlen(value);
    for (value = word->shell->expanded > MAX_EXPANDED ? SHELL_UNKNOWN : value; *value; value++) {
        bool next_item = *value == *SHELL_NEXT_ITEM;
        if (word->split && (next_item || (!word->quoted && strchr(" \t\n", *value))))
            end_field(word);
        else
            add_bytes(word, next_item ? " " : value, 1);
    }
}

/* Item `index` of an array, as a new string, or NULL. */
static char *item_of(const char *array, long index)
{
    struct strlist items = {0};
    strlist_split(&items, array, SHELL_NEXT_ITEM);
    char *item = (size_t)index < items.count ? must_strdup(items.items[index]) : NULL;
    strlist_clear(&items);
    return item;
}

/* A new string, or NULL if the variable is not set. */
static char *look_up(const struct shell *shell, const char *start, size_t length)
{
    char *name = must_format("%.*s", (int)length, start);
    const char *arguments = env_get(shell->variables.items, "@");
    const char *value = *name == '*' ? arguments : env_get(shell->variables.items, name);
    long number;
    bool positional = text_to_long(name, 1, 99, &number);
    free(name);
    if (positional && arguments && shell_is_known(arguments))
        return item_of(arguments, number - 1);
    if (positional || (!value && shell->sourced))
        value = SHELL_UNKNOWN;
    return value ? must_strdup(value) : NULL;
}

/* For a command's output or arithmetic: all that matters is whether nodes can differ in it. */
static void add_computed(struct word *word, const char *start, const char *end)
{
    char *text = must_format("%.*s", (int)(end - start), start);
    const char *command = text + strspn(text, "( \t");
    bool by_node = false;
    for (const char *at = text; *at && !by_node; at++) {
        size_t length = shell_name_length(at);
        char *value = length ? look_up(word->shell, at, length) : NULL;
        by_node = value && shell_differs_by_node(value);
        at += length ? length - 1 : 0;
        free(value);
    }
    if (text_after(command, "hostname") && shell_name_length(command) == strlen("hostname"))
        add_value(word, strpbrk(command, "|;&") ? SHELL_BY_NODE : SHELL_OWN_HOST);
    else
        add_value(word, by_node ? SHELL_BY_NODE : SHELL_UNKNOWN);
    free(text);
}

static size_t parameter_length(const char *at)
{
    size_t length = shell_name_length(at);
    return length ? length : *at && strchr("0123456789@*#?$!-", *at);
}

/* ${NAME}, ${NAME[@]} and ${NAME:-DEFAULT}. Any other form is computed. */
static void add_braced(struct word *word, const char *start, const char *end)
{
    size_t length = parameter_length(start);
    const char *rest = start + length;
    if (text_after(rest, "[@]") || text_after(rest, "[*]"))
        rest += 3;
    char *value = look_up(word->shell, start, length);
    if (*rest == '}' || (text_after(rest, ":-") && value && *value)) {
        add_value(word, value ? value : SHELL_UNKNOWN);
    } else if (text_after(rest, ":-") && rest + 2 + strcspn(rest + 2, "$`'\"\\}") == end - 1) {
        char *fallback = must_format("%.*s", (int)(end - rest - 3), rest + 2);
        add_value(word, fallback);
        free(fallback);
    } else {
        add_computed(word, start, end);
    }
    free(value);
}

/* `at` follows the $. A variable that is not set may yet come from a prolog or a container. */
static const char *read_expansion(struct word *word, const char *at)
{
    if (*at == '(' || *at == '{') {
        const char *end = shell_skip_brackets(at);
        (*at == '(' ? add_computed : add_braced)(word, at + 1, end);
        return end;
    }
    size_t length = parameter_length(at);
    char *value = length ? look_up(word->shell, at, length) : NULL;
    add_value(word, value ? value : SHELL_UNKNOWN);
    free(value);
    return at + length;
}

/* Reads one character, or all that it opens. */
static const char *read_part(struct word *word, const char *at)
{
    if (*at == '$')
        return read_expansion(word, at + 1);
    if (*at == '`' || (*at == '\'' && !word->quoted)) {
        const char *end = strchrnul(at + 1, *at);
        if (*at == '`')
            add_computed(word, at + 1, end);
        else
            add_bytes(word, at + 1, (size_t)(end - at - 1));
        return *end ? end + 1 : end;
    }
    bool escape = *at == '\\' && at[1] && (!word->quoted || strchr("$`\"\\\n", at[1]));
    if (*at == '"') {
        /* "$@" is no field at all if there are no arguments. */
        word->begun |= !word->quoted && !text_after(at, "\"$@\"");
        word->quoted = !word->quoted;
    } else if (!escape || at[1] != '\n') {
        add_bytes(word, at + escape, 1);
    }
    return at + 1 + escape;
}

const char *shell_read_word(struct shell *shell, const char *at, bool split, struct strlist *out)
{
    struct word word = {shell, out, .split = split, .begun = !split};
    if (text_after(at, "~/")) {
        read_expansion(&word, "HOME");
        at++;
    }
    while (*at && (word.quoted || !strchr(" \t\r\n;&|<>()", *at)))
        at = read_part(&word, at);
    end_field(&word);
    return at;
}

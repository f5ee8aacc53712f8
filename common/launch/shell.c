/* shell.c - the commands that a shell script will run, as far as reading it can tell.
 *
 * One pass over the text, without a syntax tree: each command is visited once, with how sure it is
 * to run. What a script assigns under a condition becomes unknown, so a known value is certain. */
#include "common/base/text.h"
#include "common/launch/command.h"
#include "common/launch/shell.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NESTING 32
#define MAX_VARIABLES 4096
#define DECLARERS " export local declare typeset readonly "
#define OVERWRITERS " read readarray mapfile getopts for select unset let "
#define TESTS " [ [[ test case for select "

struct reader {
    struct shell *shell;
    shell_visit_fn *visit;
    void *context;
    struct strlist words, assignments; /* of the command so far */
    char *here_end;                    /* the line that ends a here-document */
    enum shell_reach rest, list;       /* of all that follows, and of this && or || list */
    enum shell_reach blocks[MAX_NESTING];
    size_t depth, subshells;
    bool in_condition, in_function_head;
};

static void lower(enum shell_reach *reach, enum shell_reach to)
{
    if (to > *reach)
        *reach = to;
}

static enum shell_reach *block_of(struct reader *reader)
{
    return &reader->blocks[reader->depth < MAX_NESTING ? reader->depth : MAX_NESTING - 1];
}

static enum shell_reach reach_of(struct reader *reader)
{
    enum shell_reach reach = reader->rest;
    lower(&reach, reader->list);
    lower(&reach, *block_of(reader));
    return reach;
}

static void open_block(struct reader *reader, enum shell_reach reach)
{
    lower(&reach, reach_of(reader));
    reader->depth++;
    *block_of(reader) = reach;
}

static void set_variable(struct shell *shell, const char *name, const char *value)
{
    if (shell->changed.count >= MAX_VARIABLES)
        shell->expanded = (size_t)-1 / 2;
    else if (!strlist_has(&shell->changed, name))
        strlist_add(&shell->changed, name);
    if (shell->changed.count < MAX_VARIABLES)
        env_set(&shell->variables, name, value);
}

static void assign(struct shell *shell, const char *assignment, enum shell_reach reach)
{
    size_t length = shell_name_length(assignment);
    char *name = must_format("%.*s", (int)length, assignment);
    const char *value = strchr(assignment, '=') + 1, *old = env_get(shell->variables.items, name);
    char *whole = must_format("%s%s",
                              assignment[length] != '+' ? ""
                              : old                     ? old
                                                        : SHELL_UNKNOWN,
                              value);
    bool by_node = reach == REACH_SOME_NODES || shell_differs_by_node(whole) ||
                   (old && shell_differs_by_node(old));
    set_variable(shell, name,
                 reach == REACH_ALWAYS ? whole
                 : by_node             ? SHELL_BY_NODE
                                       : SHELL_UNKNOWN);
    free(whole);
    free(name);
}

static bool is_assignment(const char *text)
{
    size_t length = shell_name_length(text);
    return length > 0 && (text[length] == '=' || text_after(text + length, "+="));
}

void shell_assign(struct shell *shell, const char *assignment)
{
    if (is_assignment(assignment))
        assign(shell, assignment, REACH_ALWAYS);
}

void shell_set_arguments(struct shell *shell, char *const *arguments)
{
    struct text array = {0};
    for (char *const *argument = arguments; *argument; argument++)
        text_printf(&array, "%s%s", argument == arguments ? "" : SHELL_NEXT_ITEM,
                    **argument ? *argument : SHELL_UNKNOWN);
    env_set(&shell->variables, "@", array.data ? array.data : "");
    free(array.data);
}

void shell_forget(struct shell *shell)
{
    struct strlist kept = {0};
    for (size_t i = 0; i < shell->variables.count; i++) {
        const char *entry = shell->variables.items[i];
        if (text_after(entry, "SLURM_") || text_after(entry, "PET_") ||
            text_after(entry, "NNODES=") || text_after(entry, "HOME=") ||
            text_after(entry, "PWD=") || text_after(entry, "PATH=") || text_after(entry, "@=") ||
            shell_differs_by_node(entry))
            strlist_add(&kept, entry);
    }
    strlist_clear(&shell->variables);
    shell->variables = kept;
    shell->sourced = true;
}

void shell_clear(struct shell *shell)
{
    strlist_clear(&shell->variables);
    strlist_clear(&shell->changed);
}

static void change_folder(struct shell *shell, const char *folder, enum shell_reach reach)
{
    const char *old = env_get(shell->variables.items, "PWD");
    char *path = !folder || *folder == '-' || reach != REACH_ALWAYS ? must_strdup(SHELL_UNKNOWN)
                 : *folder == '/'                                   ? must_strdup(folder)
                                  : must_format("%.4096s/%s", old ? old : ".", folder);
    env_set(&shell->variables, "PWD", path);
    free(path);
}

/* An exit for an error does not make the rest less sure: the step fails either way. */
static bool leaves_early(const struct reader *reader, char *const *argv)
{
    if (strcmp(argv[0], "exec") == 0)
        return argv[1] != NULL;
    return word_among(argv[0], " exit return ") &&
           (argv[1] ? strcmp(argv[1], "0") == 0 : reader->depth > 0);
}

static void follow_builtin(struct reader *reader, char *const *argv, enum shell_reach reach)
{
    struct shell *shell = reader->shell;
    if (word_among(argv[0], " cd pushd popd "))
        change_folder(shell, argv[1], reach);
    else if (strcmp(argv[0], "shift") == 0 ||
             (strcmp(argv[0], "set") == 0 && strlist_has(&reader->words, "--")))
        env_set(&shell->variables, "@", SHELL_UNKNOWN);
    else if (leaves_early(reader, argv))
        lower(&reader->rest, reach == REACH_ALWAYS ? REACH_MAYBE : reach);
    for (char *const *word = argv + 1; word_among(argv[0], OVERWRITERS) && *word; word++) {
        char *name = must_format("%.*s", (int)shell_name_length(*word), *word);
        if (*name)
            set_variable(shell, name, SHELL_UNKNOWN);
        free(name);
    }
}

static void follow_test(struct reader *reader)
{
    const struct strlist *words = &reader->words;
    bool opens = word_among(words->items[0], " case for select ");
    if (!reader->in_condition && !word_among(words->items[0], TESTS) &&
        strcmp(words->items[words->count - 1], "]]") != 0)
        return;
    /* The outcome of a program, or of a test of what is unknown, can be anything on each node. */
    bool by_node = !word_among(words->items[0], TESTS), loop = strcmp(words->items[0], "for") == 0;
    for (size_t i = 0; i < words->count; i++)
        by_node |= loop ? shell_differs_by_node(words->items[i]) : !shell_is_known(words->items[i]);
    enum shell_reach reach = by_node ? REACH_SOME_NODES : REACH_MAYBE;
    if (opens)
        open_block(reader, reach);
    else
        lower(reader->in_condition ? block_of(reader) : &reader->list, reach);
}

static void end_command(struct reader *reader)
{
    char *const *argv = reader->words.items;
    enum shell_reach reach = reach_of(reader);
    bool lasting = !argv || word_among(argv[0], DECLARERS);
    for (size_t i = 0; i < reader->assignments.count; i++)
        assign(reader->shell, reader->assignments.items[i], reach);
    if (!lasting) {
        reader->visit(reader->context, reader->shell, argv, reach);
        follow_builtin(reader, argv, reach);
        follow_test(reader);
        for (size_t i = 0; i < reader->assignments.count; i++)
            assign(reader->shell, reader->assignments.items[i], REACH_MAYBE);
    }
    strlist_clear(&reader->words);
    strlist_clear(&reader->assignments);
}

/* False if the first word of a command is not one of the shell's own. */
static bool follow_keyword(struct reader *reader, const char *word)
{
    if (word_among(word, " if while until "))
        open_block(reader, REACH_MAYBE);
    else if (strcmp(word, "{") == 0)
        open_block(reader, reader->in_function_head ? REACH_MAYBE : REACH_ALWAYS);
    else if (word_among(word, " fi done esac } "))
        reader->depth -= reader->depth > 0;
    else if (!word_among(word, " then do else elif function ! "))
        return reader->in_function_head;
    if (strcmp(word, "!") != 0)
        reader->in_condition = word_among(word, " if while until elif ");
    reader->in_function_head = strcmp(word, "function") == 0;
    return true;
}

static const char *read_assignment(struct reader *reader, const char *at)
{
    const char *value = strchr(at, '=') + 1, *end = value;
    struct strlist items = {0};
    if (*value != '(')
        end = shell_read_word(reader->shell, value, false, &items);
    else if (value[-2] == '+')
        strlist_add(&items, "");
    for (end += *value == '('; *value == '(' && *end && *end != ')';) {
        const char *next =
            *end == '#' ? strchrnul(end, '\n') : shell_read_word(reader->shell, end, true, &items);
        end = next == end ? end + 1 : next;
    }
    char *joined = strlist_join(&items, SHELL_NEXT_ITEM);
    strlist_addf(&reader->assignments, "%.*s%s", (int)(value - at), at, joined);
    free(joined);
    strlist_clear(&items);
    return end + (*value == '(' && *end);
}

static const char *read_word(struct reader *reader, const char *at)
{
    struct strlist *words = &reader->words;
    bool first = words->count == 0;
    if (is_assignment(at) && (first || word_among(words->items[0], DECLARERS)))
        return read_assignment(reader, at);
    const char *after_digits = at + strspn(at, "0123456789");
    if (*after_digits == '<' || *after_digits == '>')
        return after_digits;
    at = shell_read_word(reader->shell, at, true, words);
    if (first && words->count == 1 && follow_keyword(reader, words->items[0]))
        strlist_clear(words);
    return at;
}

static const char *read_redirection(struct reader *reader, const char *at)
{
    bool here = text_after(at, "<<") && at[2] != '<';
    struct strlist target = {0};
    at += strspn(at, here ? "<-" : "<>&|");
    if (*at == '(')
        return shell_skip_brackets(at);
    at = shell_read_word(reader->shell, at + strspn(at, " \t"), false, &target);
    if (here && !reader->here_end)
        reader->here_end = must_strdup(target.items[0]);
    strlist_clear(&target);
    return at;
}

static const char *skip_here_document(struct reader *reader, const char *at)
{
    while (*at && reader->here_end) {
        const char *rest = text_after(at + strspn(at, "\t"), reader->here_end);
        if (rest && (*rest == '\n' || !*rest)) {
            free(reader->here_end);
            reader->here_end = NULL;
        }
        at = strchrnul(at, '\n');
        at += *at != '\0';
    }
    return at;
}

static const char *read_bracket(struct reader *reader, const char *at)
{
    if (text_after(at, "((")) {
        const char *end = shell_skip_brackets(at);
        char *test = must_format("$%.*s", (int)(end - at), at);
        if (reader->words.count == 0)
            strlist_add(&reader->words, "test");
        shell_read_word(reader->shell, test, false, &reader->words);
        free(test);
        return end;
    }
    if (*at == '(' && at[1 + strspn(at + 1, " ")] == ')') {
        strlist_clear(&reader->words);
        reader->in_function_head = true;
        return strchr(at, ')') + 1;
    }
    if (*at == ')' && reader->subshells == 0)
        strlist_clear(&reader->words); /* a pattern of `case` */
    reader->subshells += *at == '(' ? 1 : reader->subshells ? (size_t)-1 : 0;
    reader->in_function_head = false;
    end_command(reader);
    return at + 1;
}

static const char *read_operator(struct reader *reader, const char *at)
{
    end_command(reader);
    if (*at == '|' || text_after(at, "&&")) {
        if (text_after(at, "||"))
            lower(&reader->list, REACH_MAYBE);
        at += strspn(at, "|&");
        return reader->here_end ? at : at + strspn(at, " \t\r\n");
    }
    reader->list = REACH_ALWAYS;
    return *at == '\n' ? skip_here_document(reader, at + 1) : at + 1;
}

void shell_read(struct shell *shell, const char *script, enum shell_reach reach,
                shell_visit_fn *visit, void *context)
{
    struct reader reader = {shell, visit, context, .rest = reach};
    for (const char *at = script; *(at += strspn(at, " \t\r"));) {
        if (*at == '#')
            at = strchrnul(at, '\n');
        else if (*at == '<' || *at == '>' || text_after(at, "&>"))
            at = read_redirection(&reader, at);
        else if (*at == '(' || *at == ')')
            at = read_bracket(&reader, at);
        else if (strchr("\n;&|", *at))
            at = read_operator(&reader, at);
        else
            at = read_word(&reader, at);
    }
    end_command(&reader);
    free(reader.here_end);
}

/* statements.c - cut a shell script's text into commands and words, roughly. */
#include "common/launch/statements.h"

#include "common/base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* `at` is at "$(" or a backquote. Returns the substitution's last character. */
static const char *end_of_substitution(const char *at)
{
    if (*at == '`')
        return strchr(at + 1, '`') ? strchr(at + 1, '`') : at;
    int depth = 0;
    for (at++; at[1]; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth == 0)
            break;
    }
    return at;
}

static void end_statement(struct text *statement, struct strlist *statements)
{
    if (statement->length)
        strlist_add(statements, statement->data);
    free(text_take(statement));
}

void statements_split(const char *script, struct strlist *statements)
{
    struct text statement = {0};
    for (const char *at = script; *at; at++) {
        bool starts_word = at == script || isspace((unsigned char)at[-1]);
        bool redirects = *at == '&' && (at[1] == '>' || (at > script && strchr("<>", at[-1])));
        if (*at == '#' && starts_word) {
            at += strcspn(at, "\n") - 1;
        } else if (text_after(at, "\\\n") || text_after(at, "\\\r\n")) {
            at += strcspn(at, "\n");
        } else if (*at == '`' || text_after(at, "$(")) {
            const char *end = end_of_substitution(at);
            bool by_host = memmem(at, (size_t)(end - at), "hostname", strlen("hostname"));
            text_printf(&statement, by_host ? "$HOSTNAME" : "$_");
            at = end;
        } else if (text_after(at, "&&") || text_after(at, "||")) {
            end_statement(&statement, statements);
            text_printf(&statement, "&& ");
            at++;
        } else if (text_after(at, "()")) {
            text_printf(&statement, "()");
            end_statement(&statement, statements);
            at++;
        } else if (strchr(";|&\n", *at) && !redirects) {
            end_statement(&statement, statements);
        } else if (!strchr("\"'\\", *at)) {
            text_append(&statement, strchr("()\r\t", *at) ? " " : at, 1);
        }
    }
    end_statement(&statement, statements);
}

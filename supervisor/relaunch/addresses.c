/* addresses.c - point a step at another node than the one whose address its script has given it.
 *
 * A script reads its list of nodes once. Its "head" is the first of them, or its own host. */
#include "supervisor/relaunch/addresses.h"
#include "common/base/text.h"
#include "common/findings/print.h"
#include "common/net/net.h"
#include "supervisor/relaunch/command_line.h"
#include "supervisor/relaunch/nodes.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define SERVER_SECONDS 1

/* What stands in front of a host's name that is an address, and what follows one. */
#define INTRODUCES                                                                                 \
    "((addr|address|endpoint|host|hostname|server|master|head|coordinator|(master|head|main)[-_]?" \
    "node|(^|[^a-z])ip)[= ]+|://)[\\\"']*$"
#define HAS_PORT "^[-.a-z0-9]*[\\\"']*:[\\\"']*([0-9]{4}|\\$)"

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool is_address(const struct text *before, const char *host, const char *after)
{
    char last = before->data[before->length - 1];
    if (isalnum((unsigned char)last) || strchr("-._", last) || isalnum((unsigned char)*after))
        return false;
    struct net_address numeric;
    if (net_parse(host, 0, &numeric) && last != '/')
        return true;
    return matches(before->data, INTRODUCES) || matches(after, HAS_PORT);
}

char *addresses_replace(const char *before, const char *text, const char *old, const char *new)
{
    struct text all = {0};
    bool changed = false;
    text_printf(&all, "%s ", before);
    for (const char *at; *old && (at = strstr(text, old)); text = at + strlen(old)) {
        text_append(&all, text, (size_t)(at - text));
        bool replaces = is_address(&all, old, at + strlen(old));
        text_printf(&all, "%s", replaces ? new : old);
        changed |= replaces;
    }
    char *result = changed ? must_format("%s%s", all.data + strlen(before) + 1, text) : NULL;
    free(all.data);
    return result;
}

/* A node with a bad GPU still runs what the script has started on it, such as a database. */
static bool names_a_server(const char *text, const char *old, const struct strlist *aliases)
{
    const char *after = strstr(text, old) + strlen(old);
    long port = *after == ':' ? strtol(after + 1, NULL, 10) : 0;
    return port > 0 && port < 65536 && aliases->count > ALIAS_FIRST_NUMERIC &&
           net_reach(aliases->items[ALIAS_FIRST_NUMERIC], (int)port, SERVER_SECONDS) == 0;
}

static void move_in(char **text, const char *before, const char *label, const struct strlist *old,
                    const struct strlist *new)
{
    for (size_t kind = 0; kind < old->count; kind++) {
        const char *from = old->items[kind],
                   *to = new->items[kind < new->count ? kind : new->count - 1];
        char *changed = addresses_replace(before, *text, from, to);
        if (changed && !names_a_server(*text, from, old)) {
            print_line("  %s has %s as an address, which becomes %s", label, from, to);
            free(*text);
            *text = must_strdup(changed);
        }
        free(changed);
    }
}

static void move_node(struct srun *srun, const char *from, const char *to)
{
    struct strlist old = {0}, new = {0}, *words = &srun->words;
    nodes_aliases(from, &old);
    nodes_aliases(to, &new);
    for (size_t i = command_line_end_of_flags(words) + 1; i < words->count; i++)
        move_in(&words->items[i], words->items[i - 1], "the command line", &old, &new);
    for (char **entry = srun->env.items; *entry; entry++) {
        char *name = must_format("%.*s", (int)strcspn(*entry, "="), *entry);
        /* These tell where something is, and are no orders to connect there. */
        if (!matches(name, "^(_?SLURM|SRUN_|SSH_|PMIX_|DDP_|HOST$|HOSTNAME$)"))
            move_in(entry, "", name, &old, &new);
        free(name);
    }
    strlist_clear(&old);
    strlist_clear(&new);
}

/* Slurm numbers a step's nodes in its own order, so a spare comes last. What pointed to the first
 * node must follow rank 0, and not the spare. */
void addresses_move(struct srun *srun, const struct pool *pool)
{
    struct strlist ordered = {0};
    nodes_within(&pool->all, &srun->nodes, &ordered);
    for (size_t i = 0; ordered.count && i < pool->out.count; i++) {
        const char *node = pool->out.items[i], *first = ordered.items[0];
        const char *spare = pool_replacement(pool, node);
        if (strlist_has(&ordered, node) || !strlist_has(&ordered, spare))
            continue;
        bool was_first = strlist_find(&pool->all, node) < strlist_find(&pool->all, first);
        move_node(srun, node, was_first ? first : spare);
    }
    strlist_clear(&ordered);
}

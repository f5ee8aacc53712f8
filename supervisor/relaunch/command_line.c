/* command_line.c - read and change srun's command line. */
#include "common/base/text.h"
#include "common/launch/env_command.h"
#include "common/launch/srun_args.h"
#include "supervisor/relaunch/command_line.h"

#include <stdlib.h>
#include <string.h>

size_t command_line_end_of_flags(const struct strlist *words)
{
    char *const *command = srun_args_scan(words->items).command;
    size_t end = command ? (size_t)(command - words->items) : words->count;
    return end - (strcmp(words->items[end - 1], "--") == 0);
}

static void remove_words(struct strlist *words, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        free(words->items[i]);
    words->count -= count;
    memmove(words->items + first, words->items + first + count,
            (words->count + 1 - first) * sizeof(char *));
}

void command_line_add(struct strlist *words, const char *format, ...)
{
    size_t end = command_line_end_of_flags(words);
    strlist_add(words, "");
    free(words->items[words->count - 1]);
    memmove(words->items + end + 1, words->items + end, (words->count - 1 - end) * sizeof(char *));
    va_list args;
    va_start(args, format);
    words->items[end] = must_vformat(format, args);
    va_end(args);
}

void command_line_drop_relative(struct strlist *words)
{
    for (const char *value; (value = srun_args_scan(words->items).relative) && *value;) {
        size_t at = 1;
        while (strchr(words->items[at], '\0') != strchr(value, '\0'))
            at++;
        if (value == words->items[at])
            remove_words(words, at--, 1);
        char *flag = words->items[at];
        if (flag[1] == '-' || flag[1] == 'r')
            remove_words(words, at, 1);
        else
            *strrchr(flag, 'r') = '\0'; /* the last of several letters */
    }
}

void command_line_only_check(struct strlist *words, bool as_script)
{
    static const struct {
        const char *start; /* the shortest that srun takes */
        bool has_value;
    } harmful[] = {{"--mu", false},  {"--bc", false},    {"--ep", true},
                   {"--prol", true}, {"--task-e", true}, {"--container-sa", true}};
    struct strlist runtime = {0};
    char *const *command = srun_args_scan(words->items).command;
    if (command)
        strlist_add_all(&runtime,
                        &(struct strlist){(char **)command, env_command_read(command, NULL)});
    size_t end = command_line_end_of_flags(words);
    remove_words(words, end, words->count - end);
    for (size_t at = 1; at < words->count; at++) {
        for (size_t i = 0; i < COUNT_OF(harmful); i++) {
            const char *word = words->items[at];
            if (text_after(word, harmful[i].start) && !text_after(word, "--bcast-")) {
                bool two = harmful[i].has_value && !strchr(word, '=') && at + 1 < words->count;
                remove_words(words, at--, 1 + two);
                break;
            }
        }
    }
    strlist_split(words, "--input=none --output=none --error=none --job-name=ddp-check", " ");
    strlist_add_all(words, &runtime);
    strlist_split(words, as_script ? "sh -c true" : "true", " ");
    strlist_clear(&runtime);
}

long command_line_node_count(const struct strlist *words, char *const *env, long working)
{
    struct srun_args args = srun_args_scan(words->items);
    const char *nodes = args.nodes ? args.nodes : env_get(env, "SLURM_JOB_NUM_NODES");
    const char *tasks = args.ntasks ? args.ntasks : env_get(env, "SLURM_NTASKS");
    char *rest = "";
    long count = nodes ? strtol(nodes, &rest, 10) : 0, most;
    if (*rest == '-' && count < working && text_to_long(rest + 1, count, 1L << 30, &most))
        count = most < working ? most : working;
    else if (count < 1 || (*rest && *rest != '-'))
        count = working;
    return text_to_long(tasks, 1, count, &most) ? most : count;
}

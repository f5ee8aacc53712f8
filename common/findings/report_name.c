/* report_name.c - the patterns in a report's name. */
#include "common/findings/report_name.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "0123456789"
#define LETTERS "%AaJjNnstux"
#define NO_ARRAY_INDEX "4294967294" /* what Slurm puts for %a outside an array */

enum { MOST_PADDING = 10 };

/* The letter of the pattern that starts at `percent`. A width may come between them. */
static const char *letter_of(const char *percent)
{
    return percent + 1 + strspn(percent + 1, DIGITS);
}

static bool is_known(const char *letter)
{
    return *letter && strchr(LETTERS, *letter);
}

static const char *variable_or(const struct request *request, const char *name, const char *other)
{
    const char *value = env_get(request->env.items, name);
    return value && *value ? value : other;
}

static char *value_of(char letter, const struct request *request, const char *node, long number)
{
    const struct request_slurm *slurm = &request->slurm;
    switch (letter) {
    case 'A':
        return must_strdup(variable_or(request, "SLURM_ARRAY_JOB_ID", slurm->job));
    case 'a':
        return must_strdup(variable_or(request, "SLURM_ARRAY_TASK_ID", NO_ARRAY_INDEX));
    case 'J':
        return must_format("%s.%s", slurm->job, slurm->step);
    case 'j':
        return must_strdup(slurm->job);
    case 'N':
        return must_strdup(node);
    case 'n':
        return must_format("%ld", number);
    case 's':
        return must_strdup(slurm->step);
    case 't':
        return must_strdup("0");
    case 'u': {
        const char *user = variable_or(request, "SLURM_JOB_USER", getenv("USER"));
        return user ? must_strdup(user) : must_format("%u", (unsigned)getuid());
    }
    case 'x':
        return must_strdup(variable_or(request, "SLURM_JOB_NAME", ""));
    default:
        return must_strdup("%");
    }
}

/* A job's name is text, and must not lead into another folder. Numbers get leading zeros. */
static void append_value(struct text *path, char *value, long width)
{
    size_t digits = strspn(value, DIGITS);
    for (char *slash; (slash = strchr(value, '/'));)
        *slash = '_';
    if (strcmp(value, "..") == 0)
        memset(value, '_', 2);
    for (long i = (long)digits; digits > 0 && i < width && i < MOST_PADDING; i++)
        text_append(path, "0", 1);
    text_append(path, value, strlen(value));
}

char *report_name(const struct request *request, const char *node, long node_number)
{
    struct text path = {0};
    for (const char *at = request->options.text[OPTION_REPORT]; *at; at++) {
        if (*at != '%' || !is_known(letter_of(at))) {
            text_append(&path, at, 1);
            continue;
        }
        char *value = value_of(*letter_of(at), request, node, node_number);
        append_value(&path, value, strtol(at + 1, NULL, 10));
        free(value);
        at = letter_of(at);
    }
    return text_take(&path);
}

const char *report_name_unknown_pattern(const char *name)
{
    for (const char *at = name; (at = strchr(at, '%')); at = letter_of(at) + 1)
        if (!is_known(letter_of(at)))
            return at;
    return NULL;
}

char *report_path(const struct request *request)
{
    if (!*request->options.text[OPTION_REPORT])
        return NULL;
    char *name = report_name(request, request->layout.node_name, request->layout.node);
    char folder[PATH_MAX];
    if (*name == '/' || !getcwd(folder, sizeof(folder)))
        return name;
    char *path = must_format("%s/%s", folder, name);
    free(name);
    return path;
}

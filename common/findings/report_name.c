/* report_name.c - the patterns in a report's name. */
#include "common/findings/report_name.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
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

static char *value_of(char letter, const struct request *request)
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
        return must_strdup(request->layout.node_name);
    case 'n':
        return must_format("%ld", request->layout.node);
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

static void expand(const struct request *request, const char *name, struct text *path)
{
    for (const char *at = name; *at; at++) {
        if (*at != '%' || !is_known(letter_of(at))) {
            text_append(path, at, 1);
            continue;
        }
        char *value = value_of(*letter_of(at), request);
        append_value(path, value, strtol(at + 1, NULL, 10));
        free(value);
        at = letter_of(at);
    }
}

/* A job that is requeued has the same numbers again. */
static void mark_requeue(const struct request *request, struct text *path)
{
    long count = env_number(request->env.items, "SLURM_RESTART_COUNT", INT_MAX, 0);
    if (count == 0 || text_after(path->data, "/dev/"))
        return;
    const char *dot = strrchr(basename(path->data), '.');
    bool is_json = dot && strcmp(dot, ".json") == 0;
    if (is_json)
        path->length -= strlen(dot);
    text_printf(path, ".requeue%ld%s", count, is_json ? ".json" : "");
}

char *report_name(const struct request *request, enum report_owner owner)
{
    const char *sites = request->options.text[OPTION_SITE_REPORT];
    const char *users = request->options.text[OPTION_REPORT], *rest = text_after(users, sites);
    /* A check after a failure adds this, so as not to replace the report of the step itself. */
    if (*sites && rest && strcmp(rest, ".%s") == 0)
        sites = users;
    const char *name = owner == REPORT_OF_SITE ? sites : users;
    if (!*name || (owner == REPORT_OF_USER && strcmp(name, sites) == 0))
        return NULL;
    struct text path = {0};
    expand(request, name, &path);
    if (owner == REPORT_OF_SITE && path.data)
        mark_requeue(request, &path);
    return text_take(&path);
}

/* By the name alone, since any call on a FUSE file system that hangs can never be ended. */
bool report_is_on_fuse(const char *path)
{
    FILE *mounts = setmntent("/proc/self/mounts", "r");
    bool fuse = false;
    size_t longest = 0;
    for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
        const char *rest = text_after(path, mount->mnt_dir);
        if (rest && *rest == '/' && strlen(mount->mnt_dir) >= longest) {
            longest = strlen(mount->mnt_dir);
            fuse = text_after(mount->mnt_type, "fuse") != NULL;
        }
    }
    if (mounts)
        endmntent(mounts);
    return fuse;
}

const char *report_name_unknown_pattern(const char *name)
{
    for (const char *at = name; (at = strchr(at, '%')); at = letter_of(at) + 1)
        if (!is_known(letter_of(at)))
            return at;
    return NULL;
}

char *report_path(const struct request *request, enum report_owner owner)
{
    char *name = report_name(request, owner);
    if (name && owner == REPORT_OF_SITE && report_is_on_fuse(name)) {
        free(name);
        return NULL;
    }
    char folder[PATH_MAX];
    if (!name || *name == '/' || !getcwd(folder, sizeof(folder)))
        return name;
    char *path = must_format("%s/%s", folder, name);
    free(name);
    return path;
}

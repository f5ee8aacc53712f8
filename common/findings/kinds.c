/* kinds.c - the lists of ignore= and fatal=, held against the catalogue. */
#include "common/base/alloc.h"
#include "common/findings/catalogue.h"
#include "common/findings/kinds.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    enum severity severity;
} kinds[] = {
#define FINDING(id, kind, severity, ...) {kind, SEVERITY_##severity},
#include "common/findings/catalogue.def"
#undef FINDING
};

/* Refusals that are only warnings where they are not certain. */
static const enum finding_id may_be_warnings[] = {FINDING_LAUNCHER_PER_TASK, FINDING_SAME_NODE_RANK,
                                                  FINDING_BAD_RENDEZVOUS, FINDING_NCCL_INTERFACE};

/* Whether the list's first entry is `kind`. tolower() would follow the host program's locale. */
static bool starts_with(const char *list, const char *kind)
{
    for (; *kind; list++, kind++)
        if ((*list == '-'                   ? '_'
             : *list >= 'A' && *list <= 'Z' ? *list - 'A' + 'a'
                                            : *list) != *kind)
            return false;
    return *list == ',' || *list == '\0';
}

static const char *next_entry(const char *list)
{
    list += strcspn(list, ",");
    return list + (*list == ',');
}

bool kinds_include(const char *list, const char *kind)
{
    while (*list && !starts_with(list, kind))
        list = next_entry(list);
    return *list != '\0';
}

/* What is wrong with the list's first entry, or NULL. */
static const char *objection(const char *list, enum option_id id)
{
    bool known = starts_with(list, "none"), warns = known;
    for (size_t i = 0; i < COUNT_OF(may_be_warnings); i++)
        warns |= starts_with(list, kinds[may_be_warnings[i]].name);
    for (enum finding_id i = 0; i < FINDING_COUNT; i++) {
        bool same = starts_with(list, kinds[i].name);
        known |= same;
        warns |= same && kinds[i].severity == SEVERITY_WARNING;
    }
    if (!known)
        return "is not a kind of warning in version " PACKAGE_VERSION "; the report gives each "
               "warning's kind, and findings.md in the manual lists them all";
    return warns || id == OPTION_FATAL
               ? NULL
               : "is an error, and only warnings can be ignored; on-fail=warn runs the program all "
                 "the same";
}

bool kinds_confirm(const struct options *options, enum option_id id, const char *label,
                   char error[OPTION_ERROR_SIZE])
{
    if (id != OPTION_IGNORE && id != OPTION_FATAL)
        return true;
    for (const char *list = options->text[id]; *list; list = next_entry(list)) {
        const char *wrong = objection(list, id);
        if (wrong) {
            size_t length = strcspn(list, ",");
            snprintf(error, OPTION_ERROR_SIZE, "%.40s=%.80s is not valid: %.*s %s", label,
                     options->text[id], length < 80 ? (int)length : 80, list, wrong);
            return false;
        }
    }
    return true;
}

bool kinds_confirm_site(const struct options *options, char error[OPTION_ERROR_SIZE])
{
    return kinds_confirm(options, OPTION_FATAL, option_names(OPTION_FATAL)->setting, error) &&
           kinds_confirm(options, OPTION_IGNORE, option_names(OPTION_IGNORE)->setting, error);
}

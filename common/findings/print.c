/* print.c - all that the user reads. */
#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"
#include "common/findings/output.h"
#include "common/findings/policy.h"
#include "common/findings/print.h"
#include "common/findings/report.h"

#include <stdlib.h>
#include <string.h>

#define SHOWN_OF_A_KIND 3
#define FIRST_NOTICE_SECONDS 5.5
#define NOTICE_SECONDS 60

bool print_expects_spare;

void print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = text_make_printable(must_vformat(format, args));
    va_end(args);
    char *line = must_format("ddp: %s\n", text);
    output_write(line);
    free(line);
    free(text);
}

void print_timed(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char time[32], *text = must_vformat(format, args);
    va_end(args);
    report_time(time, 0);
    print_line("%s (%s)", text, time);
    free(text);
}

static bool is_error(const struct finding *finding)
{
    return finding->severity != SEVERITY_WARNING;
}

/* Formats the findings like the one at `first`, which is the first of its kind. */
static void format_kind(const struct findings *findings, size_t first, struct text *out)
{
    const struct finding *model = findings->items[first];
    const char *cure = NULL;
    struct strlist others = {0};
    size_t count = 0;
    for (size_t i = first; i < findings->count; i++) {
        const struct finding *finding = findings->items[i];
        if (is_error(finding) != is_error(model) || strcmp(finding->kind, model->kind) != 0)
            continue;
        if (++count > SHOWN_OF_A_KIND) {
            strlist_add_all(&others, &finding->nodes);
            continue;
        }
        if (cure && (!finding->cure || strcmp(cure, finding->cure) != 0))
            text_printf(out, "ddp:   %s\n", cure);
        text_printf(out, "ddp: %s: %s\n", is_error(model) ? "error" : "warning", finding->message);
        cure = finding->cure;
    }
    if (count > SHOWN_OF_A_KIND) {
        char *nodes = text_make_printable(hostlist_compress(&others));
        text_printf(out, "ddp:   and %zu more like that%s%s\n", count - SHOWN_OF_A_KIND,
                    *nodes ? ", on " : "", nodes);
        free(nodes);
    }
    if (cure)
        text_printf(out, "ddp:   %s\n", cure);
    strlist_clear(&others);
}

static char *format_all(const struct findings *findings)
{
    struct text out = {0};
    struct strlist exclude = {0};
    for (int errors = 0; errors <= 1; errors++) {
        struct strlist kinds = {0};
        for (size_t i = 0; i < findings->count; i++) {
            const struct finding *finding = findings->items[i];
            if (is_error(finding) != errors)
                continue;
            strlist_add_all(&exclude, &finding->exclude);
            if (!strlist_has(&kinds, finding->kind)) {
                strlist_add(&kinds, finding->kind);
                format_kind(findings, i, &out);
            }
        }
        strlist_clear(&kinds);
    }
    if (exclude.count && print_expects_spare) {
        text_printf(&out, "ddp:   send this message to your administrator\n");
    } else if (exclude.count && catalogue_reader != READER_ADMINISTRATOR) {
        char *nodes = text_make_printable(hostlist_compress(&exclude));
        text_printf(&out,
                    "ddp:   run again with --exclude=%s, and send this message to your "
                    "administrator\n",
                    nodes);
        free(nodes);
    }
    strlist_clear(&exclude);
    return text_take(&out);
}

char *print_format_findings(const struct findings *findings)
{
    struct findings shown = {must_calloc(findings->count, sizeof(struct finding *)), 0};
    for (size_t i = 0; i < findings->count; i++)
        if (policy_shows(findings->items[i]))
            shown.items[shown.count++] = findings->items[i];
    char *lines = format_all(&shown);
    free(shown.items);
    return lines;
}

void print_findings(const struct findings *findings)
{
    char *lines = print_format_findings(findings);
    output_write(lines);
    free(lines);
}

void print_blamed_nodes(const struct findings *findings, struct strlist *nodes)
{
    for (size_t i = 0; i < findings->count; i++)
        if (is_error(findings->items[i]))
            strlist_add_all(nodes, &findings->items[i]->exclude);
}

const char *print_cause(const struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (is_error(findings->items[i]) && findings->items[i]->exclude.count)
            return findings->items[i]->message;
    return "";
}

struct notice notice_start(void)
{
    double now = clock_awake();
    return (struct notice){now, now + (policy_is_quiet() ? NOTICE_SECONDS : FIRST_NOTICE_SECONDS)};
}

int notice_due(struct notice *notice)
{
    double now = clock_awake();
    if (now < notice->due)
        return 0;
    notice->due = now + NOTICE_SECONDS;
    return (int)(now - notice->started);
}

/* xids.c - findings from the Xids in the kernel's log.
 *
 * Even a fatal one only warns: the log keeps it after the reset that has mended the GPU. */
#include "common/base/clock.h"
#include "gpu/xid.h"
#include "tools/doctor/xids.h"

#include <stdlib.h>

enum { MOST_KINDS = 256 };

struct repeated_xid {
    struct xid last;
    long count;
};

static char *describe(const struct repeated_xid *xid)
{
    struct text text = {0};
    char *name = xid_describe(xid->last.code);
    double ago = clock_now() - xid->last.time;
    long minutes = ago > 0 ? (long)(ago / 60) : 0;
    text_printf(&text, "GPU %s logged %s", xid->last.pci, name);
    if (xid->count > 1)
        text_printf(&text, " %ld times, last", xid->count);
    text_printf(&text, " %ld minute%s ago", minutes, text_plural(minutes));
    free(name);
    return text_take(&text);
}

static void report(const char *node, const struct repeated_xid *xid, struct findings *findings,
                   struct strlist *notes)
{
    char *text = describe(xid);
    enum xid_kind kind = xid->last.kind;
    if (kind == XID_FATAL) {
        struct finding *finding =
            findings_raise(findings, FINDING_LOGGED_XID, "%s: %s", node, text);
        finding_blame(finding, node);
        strlist_addf(&finding->gpus, "%s:%s", node, xid->last.pci);
    } else {
        strlist_addf(notes, "%s%s", text, kind == XID_PROGRAM ? "; usually a program's fault" : "");
    }
    free(text);
}

bool xids_read(const struct xid_search *search, struct findings *findings, struct strlist *notes)
{
    struct repeated_xid seen[MOST_KINDS];
    size_t count = 0;
    struct xid_log log = xid_log_open(true);
    bool readable = log.fd >= 0;
    for (struct xid xid; xid_log_next(&log, &xid);) {
        if (xid.time < search->since || (search->pci && !strlist_has(search->pci, xid.pci)))
            continue;
        size_t i = 0;
        while (i < count && (seen[i].last.code != xid.code || seen[i].last.kind != xid.kind ||
                             strcmp(seen[i].last.pci, xid.pci) != 0))
            i++;
        if (i == count && count < MOST_KINDS)
            seen[count++].count = 0;
        if (i < count)
            seen[i] = (struct repeated_xid){xid, seen[i].count + 1};
    }
    xid_log_close(&log);
    for (size_t i = 0; i < count; i++)
        report(search->node, &seen[i], findings, notes);
    return readable;
}

/* xid.c - the errors that a GPU's driver writes to the kernel's log, and what they mean. */
#include "gpu/xid.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_RECORD = 8192, MOST_READS = 1 << 18 };
enum { FIRST_NVLINK5_XID = 144, LAST_NVLINK5_XID = 150 };

/* By NVIDIA's Xid catalogue. Fatal are those after which it asks for a reset or a restart. For 144
 * to 149 that depends on the severity, which only the kernel's log gives. */
static const struct known_xid {
    int code;
    enum xid_kind kind;
    const char *meaning;
} known[] = {
    {13, XID_PROGRAM, "an exception in a kernel"},
    {31, XID_PROGRAM, "an access to a bad address"},
    {43, XID_PROGRAM, "a program's work was stopped after its own error"},
    {45, XID_OTHER, "work was cleaned up after an earlier error, or after a kill"},
    {46, XID_FATAL, "it has stopped processing"},
    {48, XID_FATAL, "an uncorrectable memory error"},
    {54, XID_OTHER, "its auxiliary power is not connected"},
    {62, XID_FATAL, "its internal micro-controller has halted"},
    {63, XID_OTHER, "a bad row of memory is to be remapped"},
    {64, XID_FATAL, "a bad row of memory could not be remapped"},
    {74, XID_FATAL, "an NVLink error"},
    {79, XID_FATAL, "it has fallen off the bus"},
    {92, XID_OTHER, "many corrected memory errors"},
    {94, XID_OTHER, "a contained memory error, which hit one program"},
    {95, XID_FATAL, "an uncontained memory error, which may have hit every program"},
    {109, XID_FATAL, "a context switch has timed out"},
    {110, XID_FATAL, "a security fault"},
    {119, XID_FATAL, "its firmware does not answer"},
    {120, XID_FATAL, "its firmware has failed"},
    {136, XID_FATAL, "the training of a link has failed"},
    {137, XID_PROGRAM, "an access over NVLink without the right to it"},
    {140, XID_FATAL, "an unrecovered ECC error"},
    {143, XID_FATAL, "it has failed to initialise"},
    {144, XID_OTHER, "an NVLink error, in the unit SAW"},
    {145, XID_OTHER, "an NVLink error, in the unit RLW"},
    {146, XID_OTHER, "an NVLink error, in the unit TLW"},
    {147, XID_OTHER, "an NVLink error, in the unit TREX"},
    {148, XID_OTHER, "an NVLink error, in the unit NVLPW_CTRL"},
    {149, XID_OTHER, "an NVLink error, in the unit NETIR"},
    {150, XID_FATAL, "an NVLink error, in the unit MSE"},
    {151, XID_FATAL, "the rotation of its keys has failed"},
    {154, XID_OTHER, "the recovery that the driver asks for has changed"},
    {155, XID_FATAL, "an NVLink error that software has raised"},
    {156, XID_FATAL, "a faulty unit is to be retired"},
    {158, XID_FATAL, "a fatal timeout"},
};

static struct known_xid look_up(int code)
{
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].code == code)
            return known[i];
    return (struct known_xid){code, XID_OTHER, NULL};
}

enum xid_kind xid_kind(int code)
{
    return look_up(code).kind;
}

char *xid_describe(int code)
{
    const char *meaning = look_up(code).meaning;
    return meaning ? must_format("Xid %d (%s)", code, meaning) : must_format("Xid %d", code);
}

/* DOMAIN:BUS:DEVICE in hex. Returns what follows, or NULL. */
static const char *parse_address(const char *text, struct xid *xid)
{
    static const unsigned long most[] = {0xffffffff, 0xff, 0x1f};
    unsigned parts[COUNT_OF(most)];
    for (size_t i = 0; i < COUNT_OF(most); i++) {
        char *end;
        if (i > 0 && *text++ != ':')
            return NULL;
        unsigned long part = strtoul(text, &end, 16);
        if (end == text || part > most[i])
            return NULL;
        parts[i] = (unsigned)part;
        text = end;
    }
    snprintf(xid->pci, sizeof(xid->pci), "%04x:%02hhx:%02hhx.0", parts[0], (unsigned char)parts[1],
             (unsigned char)parts[2]);
    return text;
}

/* "LEVEL,NUMBER,MICROSECONDS,FLAGS;NVRM: Xid (PCI:0000:1a:00): 79, ...". Old drivers leave out
 * "PCI:", and under MIG the instance follows the address. The message must start so, since other
 * messages quote names that any user can choose. */
bool xid_parse(const char *record, struct xid *xid)
{
    const char *message = strchr(record, ';'), *number = strchr(record, ',');
    const char *time = number ? strchr(number + 1, ',') : NULL;
    const char *rest = message && time ? text_after(message, ";NVRM: Xid (") : NULL;
    if (rest && text_after(rest, "PCI:"))
        rest += strlen("PCI:");
    if (!rest || !(rest = parse_address(rest, xid)) || !(rest = strstr(rest, "): ")))
        return false;
    long code = strtol(rest + strlen("): "), NULL, 10);
    xid->code = code > 0 && code < 1000 ? (int)code : 0;
    xid->kind = xid_kind(xid->code);
    if (code >= FIRST_NVLINK5_XID && code <= LAST_NVLINK5_XID && strstr(rest, " Fatal "))
        xid->kind = XID_FATAL;
    xid->time = (double)strtoull(time + 1, NULL, 10) / 1e6;
    return xid->code > 0;
}

struct xid_log xid_log_open(bool past)
{
    struct xid_log log = {.fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (log.fd >= 0 && !past)
        lseek(log.fd, 0, SEEK_END);
    return log;
}

/* Uses up whole lines until one tells of an Xid. */
static bool take_xid(struct text *unread, struct xid *xid)
{
    bool found = false;
    for (char *end;
         !found && unread->length && (end = memchr(unread->data, '\n', unread->length));) {
        *end++ = '\0';
        found = xid_parse(unread->data, xid);
        unread->length -= (size_t)(end - unread->data);
        memmove(unread->data, end, unread->length);
    }
    if (!found && unread->length > LONGEST_RECORD)
        unread->length = 0;
    return found;
}

bool xid_log_next(struct xid_log *log, struct xid *xid)
{
    for (int reads = 0; log->fd >= 0 && reads < MOST_READS; reads++) {
        if (take_xid(&log->unread, xid))
            return true;
        char record[LONGEST_RECORD];
        ssize_t length = read(log->fd, record, sizeof(record));
        if (length > 0)
            text_append(&log->unread, record, (size_t)length);
        else if (length == 0 || errno != EPIPE) /* which says that records were overwritten */
            break;
    }
    return false;
}

void xid_log_close(struct xid_log *log)
{
    if (log->fd >= 0)
        close(log->fd);
    free(log->unread.data);
    *log = (struct xid_log){.fd = -1};
}

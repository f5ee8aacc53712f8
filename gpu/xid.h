/* xid.h - the errors that a GPU's driver writes to the kernel's log, and what they mean. */
#pragma once

#include "common/base/text.h"

enum xid_kind {
    XID_PROGRAM, /* usually the program's own doing */
    XID_OTHER,
    XID_FATAL, /* the GPU needs a reset or a repair */
};

enum xid_kind xid_kind(int code);

/* A new string, such as "Xid 79 (it has fallen off the bus)". */
NEVER_NULL char *xid_describe(int code);

struct xid {
    int code;
    enum xid_kind kind; /* the record can make it graver than its code alone */
    char pci[20];       /* as 0000:1a:00.0 */
    double time;        /* near to what clock_now() was */
};

/* False if this record of /dev/kmsg tells of none. */
bool xid_parse(const char *record, struct xid *xid);

struct xid_log {
    int fd; /* -1 if the log may not be read, as under kernel.dmesg_restrict=1 */
    struct text unread;
};

/* Without `past`, only what is logged from now on is read. */
struct xid_log xid_log_open(bool past);

/* Never waits. False if there is no other for now. */
bool xid_log_next(struct xid_log *log, struct xid *xid);

void xid_log_close(struct xid_log *log);

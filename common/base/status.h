/* status.h - the exit statuses that users rely on. */
#pragma once

enum {
    STATUS_FAULT = 75,   /* a node, GPU or link failed */
    STATUS_REFUSED = 78, /* the request cannot work */
    STATUS_HANG = 124,   /* as from timeout(1) */
};

/* status.h - the exit statuses that users rely on. */
#ifndef DDP_COMMON_STATUS_H
#define DDP_COMMON_STATUS_H

enum {
    STATUS_FAULT = 75,   /* a node, GPU or link failed */
    STATUS_REFUSED = 78, /* the request cannot work */
};

#endif

/* backstage.h - how the NCCL stand-in works behind the real library, for which it moves the data.
 */
#pragma once

#include <nccl.h>
#include <stdbool.h>

/* The stand-in's IDs use only this many of their first bytes. */
enum { BACKSTAGE_ID_BYTES = 32 };

/* Exported as ddp_sim_backstage. */
struct backstage {
    /* Once this is set, the stand-in makes no shared memory, and logs only failures and faults. */
    void (*log)(bool warning, const char *message);
    /* Makes the calling thread's open group end in `error`, with nothing done. */
    void (*fail_group)(ncclResult_t error);
};

extern struct backstage ddp_sim_backstage;

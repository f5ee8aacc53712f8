/* ras_port.h - the port on which a program's NCCL answers questions about its state. */
#pragma once

#include "common/base/strlist.h"
#include "common/base/text.h"

#include <string.h>

enum { RAS_USUAL_PORT = 28028 };

/* `env` is the program's, and may be NULL. */
static inline int ras_port(char *const *env)
{
    const char *address = env_get(env, "NCCL_RAS_ADDR");
    const char *colon = address ? strrchr(address, ':') : NULL;
    long port;
    return colon && text_to_long(colon + 1, 1, 65535, &port) ? (int)port : RAS_USUAL_PORT;
}

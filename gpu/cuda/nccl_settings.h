/* nccl_settings.h - the job's NCCL settings, from the environment and NCCL's own files. */
#pragma once

#include <stdbool.h>

struct nccl_settings {
    const char *peer_restriction; /* the name of one that keeps NCCL from peer access, or NULL */
    bool mnnvl;                   /* NCCL may use NVLink between nodes */
    long clique;                  /* what NCCL takes for the fabric's clique, if not negative */
};

const struct nccl_settings *nccl_settings(void);

/* catalogue.h - the kinds of finding, each with its severity and its cure. */
#pragma once

#include <stdbool.h>

enum severity {
    SEVERITY_WARNING,
    SEVERITY_FAULT,   /* a node, GPU or link failed: exit 75 */
    SEVERITY_REFUSAL, /* the request cannot work: exit 78 */
};

/* Who reads the messages. That decides how a flag is spelt, and whether there is anyone to ask. */
enum audience { READER_SLURM_USER, READER_DDP_RUN_USER, READER_ADMINISTRATOR, READER_COUNT };

enum finding_id {
#define FINDING(id, ...) FINDING_##id,
#include "common/findings/catalogue.def"
#undef FINDING
    FINDING_COUNT
};

struct catalogue_entry {
    const char *kind;
    const char *cures[READER_COUNT]; /* all NULL if there is none */
    enum severity severity;
    /* For findings that are gathered from many nodes or GPUs: */
    bool about_gpus; /* otherwise about nodes */
    bool excludes;   /* another node may do better */
    bool first_hand; /* and it rests on what the hardware itself shows */
};

extern const struct catalogue_entry catalogue[FINDING_COUNT];

/* A Slurm user, unless the process says otherwise before any thread starts. */
extern enum audience catalogue_reader;

/* What the reader's flags start with: "--ddp-" or "--". */
const char *catalogue_flag_prefix(void);

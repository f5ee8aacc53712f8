/* srun_note.h - what a step's nodes tell srun, for the relauncher to read when srun has ended.
 *
 * srun listens on a port of those that Slurm's own daemons reach it by, and never accepts. Each
 * note is one connection, which the kernel keeps in the listener's queue. */
#pragma once

#include "common/base/text.h"
#include "common/findings/findings.h"
#include "common/net/key.h"

enum { SRUN_NOTE_SECONDS = 2, SRUN_NOTE_MAX_BYTES = 1 << 20 };

enum note_kind {
    NOTE_NONE,
    NOTE_VERDICT,         /* of the check; with status 0 the program starts */
    NOTE_FIRST_FAILURE,   /* a task has failed by itself, and not by a cancel */
    NOTE_ENDED_FOR_FAULT, /* the watcher is about to cancel the step */
};

struct srun_note {
    enum note_kind kind;
    int status;
    double time;        /* of a first failure: seconds since the epoch */
    const char *blamed; /* a host list: a verdict's culprits, or the watcher's suspects */
    /* Of a verdict: */
    const char *nodes; /* the step's host list */
    bool checked, complete, gpus;
    struct findings findings; /* the first few errors */
};

extern const struct wire_type srun_note_type;

/* Does nothing unless the task's `env` names a port. Blocks for SRUN_NOTE_SECONDS at most. */
void srun_note_send(char *const *env, const struct key *key, const struct srun_note *note);

/* The bytes on the connection: a proof of the key, and JSON. */
void srun_note_seal(const struct key *key, const struct srun_note *note, struct text *out);

/* NOTE_NONE unless they were sealed with this key. Free it with wire_clear(). */
struct srun_note srun_note_open(const struct key *key, const char *bytes, size_t length);

/* Whether srun would start the step again on a spare. */
bool srun_has_spares(char *const *env);

/* decision.h - what follows a step that has failed. A pure function of all the evidence. */
#pragma once

#include "common/step/messages.h"

/* What the earlier attempts of one srun have come to. */
struct history {
    long restarts;    /* used so far; a spare that takes over at launch uses none */
    long spares;      /* that have taken over */
    long first_step;  /* Slurm's number of the first attempt */
    bool brief;       /* the last attempt failed in its first minute, with no node to blame */
    const char *node; /* where it failed first, or "" */
    const char *cause;
};

struct situation {
    const struct step_evidence *evidence;
    const struct history *history;
    int status;            /* srun's */
    long restarts;         /* that the user allows */
    bool only_slurm_knows; /* no agent watched, and Slurm ends the other tasks when one fails */
    bool stopped;          /* the job is ending, or a signal has come since the step did */
    bool node_lost; /* Slurm has given up one of the step's nodes, and so may have killed it */

    /* From the fresh check and from what was seen. */
    bool host_lost; /* srun's own host reaches no other node of a batch job */
    bool blamed;
    bool spares_serve; /* for those blamed; if none is, for the node that failed first */
};

enum next_action {
    NEXT_NOTHING, /* the step did not fail by itself */
    NEXT_STOP,
    NEXT_REQUEUE,
    NEXT_REPLACE,         /* the nodes that are blamed */
    NEXT_REPLACE_SUSPECT, /* the node that failed first */
    NEXT_AGAIN,
};

struct decision {
    enum next_action action;
    const char *why; /* for NEXT_STOP */
};

extern const struct wire_type history_type;

bool decision_program_started(const struct step_evidence *evidence);

/* Whether the step has failed, and was not cancelled. This needs no fresh check. */
bool decision_has_failed(const struct situation *situation);

/* Whether the user has asked for the restart. That needs none either, and is not counted. */
bool decision_was_asked(const struct situation *situation);

struct decision decision_make(const struct situation *situation);

/* The history that the next attempt gets. It borrows from the situation. */
struct history decision_remember(const struct situation *situation, enum next_action action);

/* scene.h - what the detectors are given, and what one of them answers. */
#pragma once

#include "common/findings/findings.h"
#include "supervisor/detectors/group.h"

/* For how many seconds others may wait before that is told. A busy rank may be saving. */
enum { WAIT_FOR_IDLE = 40, WAIT_FOR_BUSY = 300, WAIT_FOR_NOBODY = 600 };

struct scene_node {
    const char *name;
    const struct node_sight *sight;
};

/* Starts zeroed. It borrows all that it is given. */
struct scene {
    struct scene_node *nodes;
    size_t node_count;
    struct rank_group all, live;
    bool stacks;  /* every rank that runs has shown its own */
    bool partial; /* some nodes are not in it */
    bool holds_gpus;
    bool after_failure; /* a rank that has ended may have given up waiting */
};

void scene_add(struct scene *scene, const char *name, const struct node_sight *sight);
void scene_clear(struct scene *scene);

struct suspicion {
    enum finding_id id;
    char *message;
    struct rank_group ranks; /* that hold up the others; none if that is not known */
    struct strlist nodes;
    double seconds; /* for which this has lasted */
    double unsure;  /* how many of those may have had some progress that cannot be seen */
    double due;     /* seconds until it should be told; HUGE_VAL for never */
};

/* Each is a pure function. False, with `out` untouched, if it sees nothing. */
typedef bool detector(const struct scene *scene, struct suspicion *out);
detector detect_mismatch, detect_cut_link, detect_laggard, detect_circle, detect_ended,
    detect_elsewhere, detect_standstill;

/* The answer of the first that sees something, from the best evidence down. Its message is NULL if
 * none does. */
struct suspicion scene_judge(const struct scene *scene);

/* Sets the nodes and when it is due, from its ranks and its seconds. */
void suspicion_complete(struct suspicion *suspicion);
void suspicion_clear(struct suspicion *suspicion);

/* Seconds since any rank that counts has enqueued something; HUGE_VAL if none has a tap. */
double scene_still(const struct scene *scene);

/* Seconds since any rank has written, or has computed outside a collective. */
double scene_idle(const struct scene *scene);

/* Whether it is blocked in a way that another rank could end. */
bool rank_waits(const struct seen_rank *rank);

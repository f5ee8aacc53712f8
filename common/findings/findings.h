/* findings.h - what the checks found, as values on their way to the terminal and the report. */
#pragma once

#include "common/findings/catalogue.h"
#include "common/wire/wire.h"

#include <string.h>

enum basis {
    BASIS_EVERY_NODE, /* a test that all took: those that no finding of its kind suspects passed */
    BASIS_SOME_NODES, /* a test that others may have left unfinished */
    BASIS_HARDWARE,   /* first-hand: no setting of the job's can cause it */
};

/* What a finding holds against its suspects. It does not travel between nodes. */
struct finding_evidence {
    enum basis basis;
    int level;     /* for BASIS_SOME_NODES: the test's, as an enum check_level */
    size_t passed; /* and how many other nodes are known to have passed it */
};

struct finding {
    enum severity severity;
    char *kind;           /* snake_case; docs/findings.md lists them all */
    char *message;        /* one line: what was seen, where, and what the others did */
    char *cure;           /* one line, or NULL; the printer adds the --exclude= itself */
    struct strlist nodes; /* the nodes that it is about */
    struct strlist gpus;  /* as NODE:PCI_ADDRESS */
    struct strlist
        exclude; /* nodes to leave out next time; only suspects until exclusions_decide() */
    struct finding_evidence evidence;
};

/* Starts zeroed. */
struct findings {
    struct finding **items;
    size_t count;
};

/* Has the catalogue's severity and cure. The finding stays valid until findings_clear(). */
NEVER_NULL struct finding *findings_raise(struct findings *list, enum finding_id id,
                                          const char *format, ...) PRINTF_LIKE(3, 4);

/* Gives the text for the %s in its cure. */
void finding_complete_cure(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool finding_is(const struct finding *finding, enum finding_id id)
{
    return strcmp(finding->kind, catalogue[id].kind) == 0;
}

/* Names a node as a suspect: adds it to `nodes` and to `exclude`. */
void finding_blame(struct finding *finding, const char *node);

/* Whether it speaks against a node, a GPU or a link, even if only as a warning. */
bool finding_doubts_hardware(const struct finding *finding);

/* How many findings from index `first` on are faults or refusals. */
size_t findings_errors(const struct findings *list, size_t first);

/* Makes warnings of the findings from index `first` on, whatever fatal= says. */
void findings_demote(struct findings *list, size_t first);

/* Takes the warnings, or else the errors, from index `first` on out of `list`, and returns them. */
struct findings findings_extract(struct findings *list, size_t first, bool warnings);

/* Takes over a finding that no other list holds. */
void findings_append(struct findings *list, struct finding *finding);

/* Moves all of `from` to the end of `to`. */
void findings_move(struct findings *to, struct findings *from);

void findings_clear(struct findings *list);

/* The form that the report and the control links use. */
json_t *findings_to_json(const struct findings *list);

/* Appends what findings_to_json() made; entries of any other form are passed over. */
void findings_from_json(struct findings *list, const json_t *array);

/* The second leaves an empty list out. */
extern const struct wire_type findings_type, findings_if_any_type;

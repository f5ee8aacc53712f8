/* timing.h - the waits that decide who reports a failure.
 *
 * A task, its agent and the coordinator may all notice one failure, and whoever speaks first ends
 * the step. The one with the widest view should, so each waits longer than the one above it. The
 * values are milliseconds, which lets the compiler check their order. */
#pragma once

#define SECONDS(milliseconds) ((milliseconds) / 1000.0)

/* After a process or a connection is lost. */
enum {
    CANCEL_MS = 1000, /* the signal that cancels a step has reached all its processes */
    COORDINATOR_AFTER_CRASHED_PROBE_MS =
        500, /* a cancellation kills probes just before the coordinator */
    COORDINATOR_GATHERS_LOSSES_MS = 1500, /* losses with one cause come this close together */
    AGENT_AFTER_GONE_COORDINATOR_MS = 1500,
    AGENT_AFTER_SILENT_COORDINATOR_MS =
        4000,       /* the coordinator may be about to report this very node */
    TURN_MS = 2500, /* between agents that have lost the coordinator */
    SUPERVISOR_AFTER_ALARM_MS = 2500,
    TASK_AFTER_LOST_AGENT_MS = 8000,
};

_Static_assert(CANCEL_MS < COORDINATOR_GATHERS_LOSSES_MS &&
                   CANCEL_MS < AGENT_AFTER_GONE_COORDINATOR_MS,
               "a cancelled step must blame nobody");
_Static_assert(COORDINATOR_GATHERS_LOSSES_MS < AGENT_AFTER_SILENT_COORDINATOR_MS,
               "the coordinator speaks before other agents");
_Static_assert(AGENT_AFTER_GONE_COORDINATOR_MS + 2 * TURN_MS < TASK_AFTER_LOST_AGENT_MS,
               "agents speak before a task");
_Static_assert(COORDINATOR_GATHERS_LOSSES_MS < SUPERVISOR_AFTER_ALARM_MS,
               "a lost task is named before the step is ended for it");

/* While a node is missing from the roll call. */
enum {
    AGENT_TRIES_DIRECT_MS = 2000, /* PMIx has had its chance */
    AGENT_LEAVES_NOTE_MS = 2000,  /* it has the contact address, but cannot connect */
    COORDINATOR_TESTS_REACH_MS = 2000,
    COORDINATOR_BROADCASTS_MS = 2000,
    COORDINATOR_SEEKS_NOTES_MS = 2500,
    AGENT_GIVES_UP_MS = 4000, /* beyond the link timeout, at which the coordinator does */
    AGENT_AFTER_GIVING_UP_MS = 500,
    AGENT_WITHOUT_FIRST_TASK_MS = 1000,
};

_Static_assert(AGENT_LEAVES_NOTE_MS < COORDINATOR_SEEKS_NOTES_MS &&
                   COORDINATOR_TESTS_REACH_MS < COORDINATOR_SEEKS_NOTES_MS,
               "a note is sought once it is there, and only from a node that answers");
_Static_assert(COORDINATOR_SEEKS_NOTES_MS < AGENT_GIVES_UP_MS,
               "the coordinator names a node that is cut off before that node names both ends");
_Static_assert(AGENT_AFTER_GIVING_UP_MS < AGENT_WITHOUT_FIRST_TASK_MS,
               "when rank 0 never comes, other nodes speak before its own");

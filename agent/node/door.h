/* door.h - fork a helper for each of the node's other tasks; see common/launch/helper.h. */
#pragma once

/* Call it before any thread exists. It returns here, and again in each forked helper, which then
 * has its own task's stderr, request and reply. If it fails, the tasks start their own helpers. */
void door_open(void);

/* Ends the process that waits at the door. */
void door_close(void);

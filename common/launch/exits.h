/* exits.h - how the tasks' parent, slurmstepd or ddp-keeper, tells the node's watcher of each exit.
 *
 * They share a packet socket. The parent sends notes. The other way go only numbers: the watcher's
 * process ID, which asks the parent to go on waiting, and EXITS_GO_ON. So a watcher that dies or
 * hangs lets the parent go by saying nothing. Nothing here allocates. */
#pragma once

#include "common/base/options.h"

#include <stdint.h>

enum { EXITS_GO_ON = 0 };

struct exit_note {
    int32_t local_id;
    int32_t status; /* as from wait() */
    int32_t held;   /* srun is not told until EXITS_GO_ON */
    int32_t last;   /* the parent waits for the watcher's end */
};

struct exits {
    int fd, watchers_fd;
    int watcher; /* the ID that it claims; 0 if the check has started none */
};

/* Before the tasks are forked. They inherit `watchers_fd`, which is -1 after a failure. */
void exits_open(struct exits *exits);

/* Never waits. Safe on a zeroed `exits`, as are the next two. */
void exits_tell(struct exits *exits, struct exit_note note);

/* After a note that is `held`. False unless the watcher ended the wait itself. */
bool exits_await_grace(const struct exits *exits, const struct options *options);

/* After the `last` note. False if the watcher is still there. */
bool exits_await_end(const struct exits *exits, bool has_work);

/* The watcher's side; it never waits. */
void exits_answer(int fd, int32_t number);

/* --ddp-grace in seconds, within the site's max_timeout. */
long exits_grace(const struct options *options);

/* Under --ddp-restarts the grace can last longer, until a node that has died is found silent. */
long exits_longest_hold(const struct options *options);

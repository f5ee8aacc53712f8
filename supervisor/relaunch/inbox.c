/* inbox.c - the notes that wait at srun's listener. */
#include "common/base/clock.h"
#include "common/net/net.h"
#include "supervisor/relaunch/inbox.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 1 << 16 };

/* Once the deadline has passed, it still takes what has arrived. */
static void receive(int fd, double deadline, struct text *bytes)
{
    while (bytes->length < SRUN_NOTE_MAX_BYTES) {
        char chunk[4096];
        ssize_t got = read(fd, chunk, sizeof(chunk));
        if (got > 0)
            text_append(bytes, chunk, (size_t)got);
        else if (got == 0 || errno != EAGAIN || clock_awake() >= deadline)
            return;
        else
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, clock_poll_ms(deadline));
    }
}

/* The first verdict is that of the best informed; see common/base/timing.h. */
static void keep(struct notes *notes, struct srun_note note)
{
    struct srun_note *kept = note.kind == NOTE_VERDICT           ? &notes->verdict
                             : note.kind == NOTE_FIRST_FAILURE   ? &notes->first_failure
                             : note.kind == NOTE_ENDED_FOR_FAULT ? &notes->ended_for_fault
                                                                 : NULL;
    if (kept && (!kept->kind || note.time < kept->time)) {
        wire_clear(&srun_note_type, kept);
        *kept = note;
    } else {
        wire_clear(&srun_note_type, &note);
    }
}

void inbox_read(int listener, const struct key *key, struct notes *notes)
{
    double deadline = clock_awake() + SRUN_NOTE_SECONDS;
    for (int i = 0; i < MOST_CONNECTIONS; i++) {
        int fd = net_accept(listener);
        if (fd < 0 && errno != ECONNABORTED)
            return;
        if (fd < 0)
            continue;
        struct text bytes = {0};
        receive(fd, deadline, &bytes);
        close(fd);
        keep(notes, srun_note_open(key, bytes.data, bytes.length));
        free(bytes.data);
    }
}

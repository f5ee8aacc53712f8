/* inbox.h - the notes that wait at srun's listener. */
#pragma once

#include "common/findings/srun_note.h"

/* Of each kind the one that counts; NOTE_NONE if none came. */
struct notes {
    struct srun_note verdict, first_failure, ended_for_fault;
};

/* Adds those that wait. What strangers have sent is passed over. */
void inbox_read(int listener, const struct key *key, struct notes *notes);

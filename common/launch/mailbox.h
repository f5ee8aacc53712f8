/* mailbox.h - how a process on the node tells a step's agent what only it knows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

enum note_kind {
    /* From ddp-run, as a task of the step. It ends only when its other ranks have, so the order in
     * which the step's tasks end says nothing of which rank failed first. */
    NOTE_FAILURE,
    NOTE_RESTART, /* from ddp-doctor, which gets one of the answers below */
};

struct agent_note {
    enum note_kind kind;
    int rank;
    int status;    /* as from wait() */
    char node[64]; /* to leave out, or "" */
};

enum { RESTART_UNHEARD, RESTART_BEGUN, RESTART_NOT_KEPT, RESTART_NO_SPARE, RESTART_ANSWERS };

struct mailbox_sender {
    struct sockaddr_un address;
    socklen_t length;
};

/* From each srun of a job, to the agent of its batch step. */
struct step_start {
    int utility; /* it runs something like hostname */
};

/* A datagram socket with an abstract name, or -1. */
int mailbox_open(const char *job, const char *step);

/* These never wait. Only what this user has sent is received. */
void mailbox_send(const char *job, const char *step, const void *note, size_t size);
bool mailbox_receive(int fd, void *note, size_t size, struct mailbox_sender *sender);
void mailbox_answer(int fd, const struct mailbox_sender *sender, unsigned char answer);

/* Sends the note, and returns the answer; 0 if none comes in time. */
unsigned char mailbox_ask(const char *job, const char *step, const void *note, size_t size,
                          int seconds);

/* front.h - the process that the user started: it passes signals to the keeper, and waits. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* The keeper's view. Both descriptors are non-blocking and close on exec. */
struct front {
    int channel;        /* a byte for each signal that the front got; it ends when the front does */
    int signals;        /* a signalfd for the keeper's own signals, SIGCHLD among them */
    sigset_t rank_mask; /* the signal mask that ddp-run was started with */
};

/* Forks, and returns in the child, which overwrites `argv`. The parent exits with its status. */
struct front front_start_keeper(int argc, char **argv);

/* Whether that signal asks a program to end. */
bool front_is_interrupt(int number);

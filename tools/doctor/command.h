/* command.h - the subcommands of ddp-doctor, and what they share. */
#ifndef DDP_DOCTOR_COMMAND_H
#define DDP_DOCTOR_COMMAND_H

#include "common/alloc.h"

/* Each takes the arguments from its own name on, and returns the exit status. */
int doctor_plan(int argc, char **argv);

/* Prints an error, made safe for a terminal, and returns STATUS_REFUSED. */
int doctor_refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* doctor_refuse() for the ':' or '?' of getopt_long(), whose option string starts with ':'. */
int doctor_refuse_option(int result, char **argv);

#endif

/* exec.h - become the program, as Slurm or the container runtime would have. */
#ifndef DDP_STARTER_EXEC_H
#define DDP_STARTER_EXEC_H

#include <stdbool.h>

/* If that fails, it exits with their words and status. */
_Noreturn void exec_program(char **argv, bool as_apptainer);

#endif

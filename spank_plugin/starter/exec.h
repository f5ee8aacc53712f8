/* exec.h - become the program, as Slurm or the container runtime would have. */
#pragma once

#include <stdbool.h>

/* If that fails, it exits with their words and status. */
_Noreturn void exec_program(char **argv, bool as_apptainer);

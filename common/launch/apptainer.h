/* apptainer.h - read the command line of `apptainer exec` or `singularity exec`. */
#pragma once

#include <stddef.h>

/* The position of the word after the image, at which the program begins. It is 0 for any other
 * command, and in doubt: a flag that is not known might take a value, or close descriptors. */
size_t apptainer_find_program(char *const *argv);

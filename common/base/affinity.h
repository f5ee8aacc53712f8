/* affinity.h - this process's CPUs and memory node. */
#pragma once

#include <stdbool.h>

/* A new string: the CPUs that the process may use, as "0-3,8". */
char *affinity_get_cpus(void);

/* False, with nothing changed, if the list is malformed or the kernel refuses it. */
bool affinity_set_cpus(const char *list);

/* Prefers that memory node, unless a memory policy is in force already. */
void affinity_prefer_memory(long node);

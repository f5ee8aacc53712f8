/* affinity.c - this process's CPUs and memory node, through the system calls alone. */
#include "common/base/affinity.h"
#include "common/base/text.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_CPUS = 8192, MAX_NODES = 1024, WORD_BITS = 8 * sizeof(unsigned long) };

typedef cpu_set_t cpu_mask[MAX_CPUS / CPU_SETSIZE];

char *affinity_get_cpus(void)
{
    cpu_mask mask = {0};
    struct text list = {0};
    sched_getaffinity(0, sizeof(mask), mask);
    for (int cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!CPU_ISSET_S(cpu, sizeof(mask), mask))
            continue;
        int first = cpu;
        while (CPU_ISSET_S(cpu + 1, sizeof(mask), mask))
            cpu++;
        text_printf(&list, "%s%d", list.length ? "," : "", first);
        if (cpu > first)
            text_printf(&list, "-%d", cpu);
    }
    return text_take(&list);
}

bool affinity_set_cpus(const char *list)
{
    cpu_mask mask = {0};
    char *end;
    do {
        long first = strtol(list, &end, 10), last = first;
        if (end > list && *end == '-')
            last = strtol(end + 1, &end, 10);
        if (end == list || first < 0 || last < first || last >= MAX_CPUS || (*end && *end != ','))
            return false;
        for (long cpu = first; cpu <= last; cpu++)
            CPU_SET_S((size_t)cpu, sizeof(mask), mask);
        list = end + 1;
    } while (*end);
    return sched_setaffinity(0, sizeof(mask), mask) == 0;
}

void affinity_prefer_memory(long node)
{
    unsigned long nodes[MAX_NODES / WORD_BITS] = {0};
    int policy;
    if (node < 0 || node >= MAX_NODES || syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) ||
        policy != MPOL_DEFAULT)
        return;
    nodes[node / WORD_BITS] = 1UL << (node % WORD_BITS);
    syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes, MAX_NODES + 1);
}

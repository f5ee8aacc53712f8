/* cpu_bits.c - a set of CPUs by OS number, and its text. */
#include "gpu_bind/cpu_bits.h"

#include "common/text.h"

#include <ctype.h>
#include <stdlib.h>

static bool in_range(long cpu)
{
    return cpu >= 0 && cpu < CPU_BITS_LIMIT;
}

void cpu_bits_add(struct cpu_bits *set, int cpu)
{
    if (in_range(cpu))
        set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

void cpu_bits_remove(struct cpu_bits *set, int cpu)
{
    if (in_range(cpu))
        set->words[cpu / 64] &= ~(UINT64_C(1) << cpu % 64);
}

bool cpu_bits_has(const struct cpu_bits *set, int cpu)
{
    return in_range(cpu) && (set->words[cpu / 64] >> cpu % 64 & 1);
}

void cpu_bits_merge(struct cpu_bits *set, const struct cpu_bits *other)
{
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        set->words[i] |= other->words[i];
}

int cpu_bits_count(const struct cpu_bits *set)
{
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(set->words); i++)
        count += __builtin_popcountll(set->words[i]);
    return count;
}

int cpu_bits_next(const struct cpu_bits *set, int from)
{
    for (int cpu = from; in_range(cpu); cpu += 64 - cpu % 64) {
        uint64_t rest = set->words[cpu / 64] >> cpu % 64;
        if (rest)
            return cpu + __builtin_ctzll(rest);
    }
    return -1;
}

/* Steps over a CPU's number; -1 if there is none. */
static int read_cpu(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long cpu = strtol(*text, &end, 10);
    *text = end;
    return in_range(cpu) ? (int)cpu : -1;
}

static bool add_list(struct cpu_bits *set, const char *list)
{
    for (;; list++) {
        int first = read_cpu(&list), last = first;
        if (*list == '-') {
            list++;
            last = read_cpu(&list);
        }
        if (first < 0 || last < first)
            return false;
        for (int cpu = first; cpu <= last; cpu++)
            cpu_bits_add(set, cpu);
        if (*list != ',')
            return *list == '\0';
    }
}

bool cpu_bits_parse(struct cpu_bits *set, const char *list)
{
    struct cpu_bits parsed = {0};
    bool valid = list && add_list(&parsed, list);
    *set = valid ? parsed : (struct cpu_bits){0};
    return valid;
}

char *cpu_bits_format(const struct cpu_bits *set)
{
    struct text list = {0};
    for (int first = cpu_bits_next(set, 0); first >= 0;) {
        int last = first;
        while (cpu_bits_has(set, last + 1))
            last++;
        text_printf(&list, "%s%d", list.length ? "," : "", first);
        if (last > first)
            text_printf(&list, "-%d", last);
        first = cpu_bits_next(set, last + 1);
    }
    return text_take(&list);
}

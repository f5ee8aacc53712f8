/* cpu_wait.c - how long this process's threads were kept waiting for a CPU. */
#include "common/base/clock.h"
#include "common/base/cpu_wait.h"
#include "common/base/text.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

/* The second number in a thread's schedstat is its time on a run queue, in nanoseconds. */
static double read_wait(long thread)
{
    char *path = must_format("/proc/self/task/%ld/schedstat", thread);
    char *text = text_read_file(path, 128);
    const char *second = text ? strchr(text, ' ') : NULL;
    double seconds = second ? (double)strtoull(second, NULL, 10) / 1e9 : 0;
    free(text);
    free(path);
    return seconds;
}

struct cpu_wait cpu_wait_start(void)
{
    struct cpu_wait wait = {.time = clock_now()};
    DIR *folder = opendir("/proc/self/task");
    if (!folder)
        return wait;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long thread;
        if (!text_to_long(entry->d_name, 1, 1L << 30, &thread))
            continue;
        wait.threads = must_grow(wait.threads, wait.count, sizeof(*wait.threads));
        wait.threads[wait.count++] = (struct thread_wait){thread, read_wait(thread)};
    }
    closedir(folder);
    return wait;
}

double cpu_wait_share(struct cpu_wait *start)
{
    double longest = 0;
    for (size_t i = 0; i < start->count; i++) {
        double waited = read_wait(start->threads[i].thread) - start->threads[i].seconds;
        if (waited > longest)
            longest = waited;
    }
    double elapsed = clock_now() - start->time;
    free(start->threads);
    *start = (struct cpu_wait){0};
    return longest < elapsed ? longest / elapsed : 1;
}

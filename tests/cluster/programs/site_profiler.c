/* site_profiler.c - a site's own NCCL profiler, which leaves a file when NCCL starts it. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int init(void **context, int *events)
{
    const char *mark = getenv("SITE_PROFILER_MARK");
    *context = NULL;
    *events = 0;
    return mark ? close(creat(mark, 0600)) : 0;
}

static int nothing(void)
{
    return 0;
}

const struct {
    const char *name;
    int (*init)(void **, int *);
    int (*others[4])(void);
} ncclProfiler_v3 = {"site", init, {nothing, nothing, nothing, nothing}};

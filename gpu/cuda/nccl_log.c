/* nccl_log.c - NCCL's log and its wording: what a failure means, and what NCCL did in silence. */
#include "common/base/text.h"
#include "gpu/cuda/nccl_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define NO_MEMORY "out of memory"
#define NVLS_BIND_FAILED "Failed to bind NVLink SHARP (NVLS)"

enum { MOST_LOG_BYTES = 4 << 20 };

/* The first that matches counts. */
static const struct {
    const char *words, *more_words;
    enum probe_cause cause;
} wordings[] = {
    {"driver version is insufficient", "", CAUSE_NCCL_UNFIT},
    {"API call is not supported in the installed CUDA driver", "", CAUSE_NCCL_UNFIT},
    {"no kernel image is available", "", CAUSE_NCCL_UNFIT},
    {"named symbol not found", "", CAUSE_NCCL_UNFIT},
    {"invalid device function", "", CAUSE_NCCL_UNFIT},
    {"unsupported toolchain", "", CAUSE_NCCL_UNFIT},
    {NVLS_BIND_FAILED, NO_MEMORY, CAUSE_NVLS_SLOTS},
    {"Error while creating shared memory segment", "", CAUSE_NO_SHM},
    {NO_MEMORY, "", CAUSE_NO_MEMORY},
    {"Failed to initialize any NET plugin", "", CAUSE_NO_NETWORK},
    {"Error: network ", " not found", CAUSE_NO_NETWORK},
    {"Cuda failure", "", CAUSE_CUDA_CALL},
};

static int log_fd = -1;
static char log_path[32] = "/dev/null";

void nccl_log_start(void)
{
    if ((log_fd = memfd_create("nccl-log", MFD_CLOEXEC)) >= 0)
        snprintf(log_path, sizeof(log_path), "/proc/self/fd/%d", log_fd);
    setenv("NCCL_DEBUG_FILE", log_path, 1);
    setenv("NCCL_DEBUG", "INFO", 1);
    setenv("NCCL_DEBUG_SUBSYS", "INIT", 1);
}

char *nccl_log_quote(const char *text)
{
    text += strspn(text, "\n");
    size_t length = strcspn(text, "\n");
    char *line =
        must_format("%.*s", (int)(length < PROBE_MAX_TEXT ? length : PROBE_MAX_TEXT), text);
    char *magic = strcasestr(line, "magic");
    if (magic)
        magic[strlen("magic")] = '\0';
    return line;
}

/* What follows the last `marker`, or NULL. */
static const char *after_last(const char *log, const char *marker)
{
    const char *last = NULL;
    for (const char *at = log; (at = strstr(at, marker));)
        last = at += strlen(marker);
    return last;
}

void nccl_log_read(struct probe_reply *reply)
{
    struct text log = {0};
    if (log_fd >= 0 && text_read_fd(log_fd, MOST_LOG_BYTES, &log) && log.data) {
        const char *network = after_last(log.data, "NCCL INFO Using network ");
        const char *warning = after_last(log.data, "NCCL WARN ");
        reply->sockets = network && text_after(network, "Socket\n");
        reply->no_nvls = strstr(log.data, "NCCL INFO " NVLS_BIND_FAILED); /* 2.27 and 2.28 */
        if (warning)
            reply->warning = nccl_log_quote(warning);
    }
    free(log.data);
}

/* Before 2.27, only the name of the source file in the log tells that it was NVLS. */
static bool nvls_ran_out(void)
{
    char *log = text_read_file(log_path, MOST_LOG_BYTES), *rest = log;
    bool found = false;
    for (const char *line; !found && (line = strsep(&rest, "\n"));)
        found = strstr(line, "nvls.cc:") && strstr(line, "NCCL WARN ") && strstr(line, NO_MEMORY);
    free(log);
    return found;
}

enum probe_cause nccl_log_cause(const char *failure, bool gpu_has_room)
{
    enum probe_cause cause = CAUSE_UNKNOWN;
    for (size_t i = 0; cause == CAUSE_UNKNOWN && i < COUNT_OF(wordings); i++)
        if (strstr(failure, wordings[i].words) && strstr(failure, wordings[i].more_words))
            cause = wordings[i].cause;
    return cause == CAUSE_NO_MEMORY && gpu_has_room && nvls_ran_out() ? CAUSE_NVLS_SLOTS : cause;
}

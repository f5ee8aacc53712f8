/* nccl_log.c - the NCCL stand-in: its version, its errors, and its log in NCCL's format. */
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "tests/sim/comm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum level { LEVEL_NONE, LEVEL_WARN, LEVEL_INFO };

struct backstage ddp_sim_backstage = {.fail_group = group_fail};

static enum level wanted;
static FILE *log_file;
static char last_error[1024];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static FILE *open_named(const char *name)
{
    struct text path = {0};

    for (; *name; name++)
        if (text_after(name, "%h")) {
            text_printf(&path, "%s", node_host());
            name++;
        } else if (text_after(name, "%p")) {
            text_printf(&path, "%d", (int)getpid());
            name++;
        } else {
            text_append(&path, name, 1);
        }
    FILE *file = path.data ? fopen(path.data, "we") : NULL;

    free(path.data);
    return file;
}

static void open_log(void)
{
    const char *level = getenv("NCCL_DEBUG");
    const char *name = getenv("NCCL_DEBUG_FILE");

    if (level && (strcasecmp(level, "INFO") == 0 || strcasecmp(level, "TRACE") == 0))
        wanted = LEVEL_INFO;
    else if (level && strcasecmp(level, "WARN") == 0)
        wanted = LEVEL_WARN;
    if (wanted != LEVEL_NONE && name)
        log_file = open_named(name);
    if (!log_file)
        log_file = stdout;
}

static void write_own_line(enum level level, const char *message)
{
    pthread_mutex_lock(&lock);
    if (!log_file)
        open_log();
    if (level == LEVEL_WARN)
        snprintf(last_error, sizeof(last_error), "%s", message);
    if (level <= wanted) {
        fprintf(log_file, "%s:%d:%d [0] %s %s\n", node_host(), (int)getpid(), (int)gettid(),
                level == LEVEL_WARN ? "simulated.cc:1 NCCL WARN" : "NCCL INFO", message);
        fflush(log_file);
    }
    pthread_mutex_unlock(&lock);
}

static void write_line(enum level level, const char *format, va_list args)
{
    char *message = must_vformat(format, args);

    if (!ddp_sim_backstage.log)
        write_own_line(level, message);
    else if (level == LEVEL_WARN || fault_on(FAULT_NETWORK, ANY_GPU))
        ddp_sim_backstage.log(level == LEVEL_WARN, message);
    free(message);
}

void log_info(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(LEVEL_INFO, format, args);
    va_end(args);
}

ncclResult_t log_failure(ncclResult_t result, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    write_line(LEVEL_WARN, format, args);
    va_end(args);
    return result;
}

const char *ncclGetLastError(ncclComm_t comm)
{
    (void)comm;
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    switch (result) {
    case ncclSuccess:
        return "no error";
    case ncclUnhandledCudaError:
        return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError:
        return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInternalError:
        return "internal error - please report this issue to the NCCL developers";
    case ncclInvalidArgument:
        return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage:
        return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError:
        return "remote process exited or there was a network error";
    case ncclInProgress:
        return "NCCL operation in progress";
    default:
        return "unknown result code";
    }
}

ncclResult_t ncclGetVersion(int *version)
{
    const char *other = fault_text(FAULT_NCCL_VERSION, ANY_GPU, NULL);
    long parts[] = {NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH};
    struct strlist given = {0};

    if (!version)
        return ncclInvalidArgument;
    strlist_split(&given, other, ".");
    for (size_t i = 0; other && i < COUNT_OF(parts); i++)
        if (given.count != COUNT_OF(parts) || !text_to_long(given.items[i], 0, 99, &parts[i]))
            node_die("DDP_SIM_FAULTS: nccl_version cannot be \"%s\"", other);
    strlist_clear(&given);
    *version = (int)NCCL_VERSION(parts[0], parts[1], parts[2]);
    return ncclSuccess;
}

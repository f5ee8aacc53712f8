/* debug.c - the log of --ddp-debug=on. */
#include "common/base/debug.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

/* Slurm mixes the lines of different tasks if they are longer than 1,024 bytes. */
enum { LONGEST_TEXT = 850, SECONDS_A_DAY = 24 * 3600 };

static void write_directly(const char *line)
{
    text_write_fd(STDERR_FILENO, line, strlen(line));
}

static char place[100]; /* "" while the log is off */
static void (*write_line)(const char *line) = write_directly;

void debug_start(const struct options *options, const char *node, long rank)
{
    if (!options->debug)
        return;
    struct utsname host = {0};
    if (!node) {
        uname(&host);
        node = host.nodename;
    }
    if (rank < 0)
        snprintf(place, sizeof(place), "%.64s", node);
    else
        snprintf(place, sizeof(place), "%.64s rank %ld", node, rank);
}

void debug_write_with(void (*write)(const char *line))
{
    write_line = write;
}

bool debug_is_on(void)
{
    return *place;
}

void debug_log(const char *format, ...)
{
    if (!debug_is_on())
        return;
    int error = errno;
    va_list args;
    va_start(args, format);
    char *text = must_vformat(format, args);
    va_end(args);

    char role[16] = "";
    prctl(PR_GET_NAME, role);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long second = now.tv_sec % SECONDS_A_DAY;
    char *line = must_format("ddp: debug: %02ld:%02ld:%02ld.%03ld %s %s[%d]: %.*s ", second / 3600,
                             second / 60 % 60, second % 60, now.tv_nsec / 1000000, place, role,
                             (int)getpid(), LONGEST_TEXT, text);
    text_make_printable(line);
    line[strlen(line) - 1] = '\n';
    write_line(line);
    free(line);
    free(text);
    errno = error;
}

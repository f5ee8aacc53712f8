/* capture.c - run a short command under a deadline, and keep what it prints. */
#include "tools/doctor/capture.h"

#include "common/process.h"
#include "common/strlist.h"
#include "common/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT = 1 << 20, REAP_SECONDS = 2 };

struct capture capture_run(char *const *argv, double seconds)
{
    int fd = memfd_create("ddp-doctor", MFD_CLOEXEC), status = 0;
    struct process_spec spec = {
        .argv = argv, .env = environ, .fds = {PROCESS_DEV_NULL, fd, fd}, .fd_count = 3};
    pid_t pid = fd < 0 ? -1 : process_start(&spec);
    struct capture capture = {.status = CAPTURE_NOT_STARTED};
    struct text output = {0};
    if (pid < 0) {
        text_printf(&output, "%s", strerror(errno));
    } else if (process_wait(pid, seconds, &status)) {
        capture.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else {
        process_kill(pid, REAP_SECONDS);
        capture.status = CAPTURE_TIMED_OUT;
    }
    if (pid > 0 && lseek(fd, 0, SEEK_SET) == 0)
        text_read_fd(fd, MOST_OUTPUT, &output);
    if (capture.status == CAPTURE_TIMED_OUT)
        text_printf(&output, "\nno answer within %.0f s", seconds);
    if (fd >= 0)
        close(fd);
    capture.output = text_take(&output);
    return capture;
}

char *capture_line_with(const struct capture *capture, const char *part)
{
    const char *start = strstr(capture->output, part);
    if (!start)
        return NULL;
    while (start > capture->output && start[-1] != '\n')
        start--;
    return must_format("%.*s", (int)strcspn(start, "\n"), start);
}

char *capture_last_line(const struct capture *capture)
{
    struct strlist lines = {0};
    strlist_split(&lines, capture->output, "\n");
    char *line = must_strdup(lines.count ? lines.items[lines.count - 1] : "no output");
    strlist_clear(&lines);
    return line;
}

/* capture.c - run a short command under a deadline, and keep what it prints. */
#include "common/base/capture.h"
#include "common/base/debug.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT = 16 << 20, REAP_SECONDS = 2 };

struct capture capture_command(struct process_spec spec, double seconds)
{
    int out = memfd_create("ddp-output", MFD_CLOEXEC);
    spec.fds[STDIN_FILENO] = PROCESS_DEV_NULL;
    spec.fds[STDOUT_FILENO] = spec.fds[STDERR_FILENO] = out;
    spec.fd_count = 3;
    pid_t pid = out >= 0 ? process_start(&spec) : -1;

    struct capture capture = {.status = CAPTURE_NOT_STARTED};
    struct text output = {0};
    int status = 0;
    if (pid < 0) {
        text_printf(&output, "%s", strerror(errno));
    } else if (process_wait(pid, seconds, &status)) {
        capture.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else {
        process_kill(pid, REAP_SECONDS);
        capture.status = CAPTURE_TIMED_OUT;
    }
    if (pid > 0 && lseek(out, 0, SEEK_SET) == 0)
        text_read_fd(out, MOST_OUTPUT, &output);
    if (capture.status == CAPTURE_TIMED_OUT)
        text_printf(&output, "\nno answer within %.0f s", seconds);
    close(out);
    capture.output = text_take(&output);
    debug_log("%s %s ended with status %d: %s", spec.argv[0], spec.argv[1] ? spec.argv[1] : "",
              capture.status, capture.output);
    return capture;
}

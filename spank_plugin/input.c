/* input.c - keep what srun reads from stdin, so that a step that starts again gets all of it too.
 *
 * A file is read again. A pipe is copied: a thread feeds srun first from the copy, and then from
 * the pipe. What is typed on a terminal is not kept. */
#include "spank_plugin/input.h"
#include "common/base/text.h"
#include "common/launch/recovery.h"
#include "spank_plugin/relaunch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_BYTES = 64 << 20 };

static struct {
    off_t start;    /* in a file; else -1 */
    int source;     /* srun closes its stdin at the end; 0 if that is not kept */
    int copy, sink; /* of a pipe */
    atomic_bool lost;
} input = {.start = -1, .copy = -1};

static ssize_t read_source(char *chunk, size_t size)
{
    ssize_t length;
    while ((length = read(input.source, chunk, size)) < 0 && errno == EAGAIN)
        poll(&(struct pollfd){.fd = input.source, .events = POLLIN}, 1, -1);
    return length;
}

static void *feed(void *unused)
{
    static char chunk[1 << 16];
    ssize_t length;
    for (off_t fed = 0;; fed += length) {
        if ((length = pread(input.copy, chunk, sizeof(chunk), fed)) <= 0) {
            if ((length = read_source(chunk, sizeof(chunk))) <= 0)
                break;
            if (fed > MOST_BYTES || pwrite(input.copy, chunk, (size_t)length, fed) != length)
                input.lost = true;
        }
        if (!text_write_fd(input.sink, chunk, (size_t)length))
            break;
    }
    close(input.sink);
    return unused;
}

void input_keep(struct strlist *env)
{
    struct stat file;
    int ends[2];
    if (fstat(STDIN_FILENO, &file) != 0)
        return;
    input.source = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (S_ISREG(file.st_mode))
        input.start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (!(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)) || pipe2(ends, O_CLOEXEC) != 0)
        return;
    input.copy = (int)env_number(env->items, RELAUNCH_INPUT, INT_MAX, -1);
    if (input.copy < 0) {
        input.copy = memfd_create("ddp-input", MFD_CLOEXEC);
        strlist_addf(env, RELAUNCH_INPUT "=%d", input.copy);
    }
    input.sink = ends[1];
    if (relaunch_start_thread(feed))
        dup2(ends[0], STDIN_FILENO);
    else
        input.lost = true;
    close(ends[0]);
}

void input_rewind(struct strlist *env)
{
    if (input.source > 0)
        dup2(input.source, STDIN_FILENO);
    if (input.start >= 0)
        lseek(STDIN_FILENO, input.start, SEEK_SET);
    if (input.copy >= 0)
        fcntl(input.copy, F_SETFD, 0);
    if (input.lost)
        env_set(env, RELAUNCH_INPUT_LOST, "1");
}

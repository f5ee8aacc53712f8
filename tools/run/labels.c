/* labels.c - copy the ranks' output to ours, each line after its rank's number.
 *
 * The start of a line is held back for a moment, so that lines of different ranks do not mix, but
 * no longer, so that prompts and progress bars show. The copying has its own thread because a slow
 * reader must hold up the ranks' output and nothing else. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "tools/run/labels.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOLD_SECONDS 0.25

enum { CHUNK_BYTES = 64 << 10, LONGEST_HELD = 1 << 20 };

struct stream {
    int from, into; /* the pipe's ends; -1 once closed */
    int output;
    long rank;
    struct text held;
    double due; /* when what is held must go out */
};

struct labels {
    struct stream *streams; /* stdout and stderr of each rank in turn */
    size_t count;
    int width;
    bool one_file;                                      /* stdout and stderr go to the same place */
    const struct stream *unfinished[STDERR_FILENO + 1]; /* by output: whose line is open there */
    atomic_int error;                                   /* why some of stdout was lost */
    atomic_bool finishing;
    int finished; /* an eventfd */
};

struct labels *labels_create(long first_rank, long count, long world_size)
{
    static struct labels labels;
    struct stat out, err;
    labels.count = 2 * (size_t)count;
    labels.streams = must_calloc(labels.count, sizeof(struct stream));
    labels.width = snprintf(NULL, 0, "%ld", world_size - 1);
    labels.one_file = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                      out.st_dev == err.st_dev && out.st_ino == err.st_ino;
    if ((labels.finished = eventfd(0, EFD_CLOEXEC)) < 0)
        return NULL;
    for (size_t i = 0; i < labels.count; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return NULL;
        labels.streams[i] = (struct stream){.from = ends[0],
                                            .into = ends[1],
                                            .output = i % 2 ? STDERR_FILENO : STDOUT_FILENO,
                                            .rank = first_rank + (long)i / 2};
    }
    return &labels;
}

void labels_attach(const struct labels *labels, long local_id)
{
    for (long i = 2 * local_id; labels && i < 2 * local_id + 2; i++)
        dup2(labels->streams[i].into, labels->streams[i].output);
}

/* Another program may have left our output non-blocking. */
static bool write_all(int fd, const struct text *text)
{
    for (size_t done = 0; done < text->length;) {
        ssize_t written = write(fd, text->data + done, text->length - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static void close_stream(struct stream *stream)
{
    if (stream->from >= 0)
        close(stream->from);
    stream->from = -1;
}

/* If our reader is gone, the rank finds out at its next write, as it would without us. Few programs
 * mind a stderr that is full, so they are not ended for that. */
static void note_failure(struct labels *labels, struct stream *stream, int error)
{
    if (error != EPIPE && stream->output == STDOUT_FILENO)
        labels->error = error;
    if (error == EPIPE || stream->output == STDOUT_FILENO)
        close_stream(stream);
}

/* Writes the first `length` bytes of what is held. */
static void release(struct labels *labels, struct stream *stream, size_t length)
{
    const struct stream **unfinished = &labels->unfinished[labels->one_file ? 0 : stream->output];
    struct text out = {0};
    if (length == 0)
        return;
    if (*unfinished && *unfinished != stream)
        text_append(&out, "\n", 1);
    for (const char *at = stream->held.data, *end = at + length; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *next = newline ? newline + 1 : end;
        if (*unfinished != stream)
            text_printf(&out, "%*ld: ", labels->width, stream->rank);
        text_append(&out, at, (size_t)(next - at));
        *unfinished = newline ? NULL : stream;
        at = next;
    }
    if (!write_all(stream->output, &out))
        note_failure(labels, stream, errno);
    free(out.data);
    stream->held.length -= length;
    memmove(stream->held.data, stream->held.data + length, stream->held.length);
}

static void take_input(struct labels *labels, struct stream *stream)
{
    static char chunk[CHUNK_BYTES];
    ssize_t got = read(stream->from, chunk, sizeof(chunk));
    if (got <= 0) {
        close_stream(stream);
        return;
    }
    size_t before = stream->held.length;
    const char *newline = memrchr(chunk, '\n', (size_t)got);
    text_append(&stream->held, chunk, (size_t)got);
    if (newline)
        release(labels, stream, before + (size_t)(newline + 1 - chunk));
    if (newline || before == 0)
        stream->due = clock_awake() + HOLD_SECONDS;
}

static void *copy_output(void *context)
{
    struct labels *labels = context;
    struct pollfd *inputs = must_calloc(labels->count, sizeof(*inputs));
    for (bool over = false; !over;) {
        double next = HUGE_VAL;
        bool any_open = false, finishing = labels->finishing;
        for (size_t i = 0; i < labels->count; i++) {
            const struct stream *stream = &labels->streams[i];
            inputs[i] = (struct pollfd){.fd = stream->from, .events = POLLIN};
            any_open |= stream->from >= 0;
            next = stream->held.length ? fmin(next, stream->due) : next;
        }
        /* A process that we could not end may hold a pipe open for ever. */
        int ready = poll(inputs, labels->count, finishing || !any_open ? 0 : clock_poll_ms(next));
        over = !any_open || (finishing && ready == 0);
        double now = clock_awake();
        for (size_t i = 0; i < labels->count; i++) {
            struct stream *stream = &labels->streams[i];
            if (inputs[i].revents)
                take_input(labels, stream);
            if (over || stream->from < 0 || now >= stream->due ||
                stream->held.length > LONGEST_HELD)
                release(labels, stream, stream->held.length);
        }
    }
    free(inputs);
    eventfd_write(labels->finished, 1);
    return NULL;
}

bool labels_start(struct labels *labels)
{
    if (!labels)
        return true;
    for (size_t i = 0; i < labels->count; i++)
        close(labels->streams[i].into);
    pthread_t thread;
    errno = pthread_create(&thread, NULL, copy_output, labels);
    return errno == 0 && pthread_detach(thread) == 0;
}

int labels_finish(struct labels *labels, int cancel)
{
    if (!labels)
        return 0;
    labels->finishing = true;
    struct pollfd ends[] = {{.fd = labels->finished, .events = POLLIN},
                            {.fd = cancel, .events = POLLIN}};
    while (poll(ends, COUNT_OF(ends), -1) < 0 && errno == EINTR)
        continue;
    return labels->error;
}

/* cuda_stream.c - the libcuda stand-in: streams and events.
 *
 * Each stream is a queue with a thread. Events read their stream's own clock, which moves only by
 * what each piece of work says that it took, so that a busy test machine is no slow GPU. Streams
 * and events are never freed, which lets a stale handle be refused. */
#include "tests/sim/driver.h"

#include <stdlib.h>

struct work {
    struct work *next;
    uint64_t ticket; /* the order of submission, over all streams */
    work_fn *run;
    void *data;
    CUevent event; /* in place of `run` */
};

enum stream_kind { DEFAULT_STREAM, BLOCKING_STREAM, NON_BLOCKING_STREAM };

struct CUstream_st {
    CUstream next;
    CUcontext context;
    enum stream_kind kind;
    bool destroyed;
    bool has_thread;
    struct work *first, *last; /* `first` stays queued while it runs */
    pthread_cond_t has_work;
    double clock;
};

struct CUevent_st {
    CUevent next;
    CUcontext context;
    bool destroyed;
    bool timed;
    bool recorded;
    int pending;
    double time;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t progress = PTHREAD_COND_INITIALIZER;
static CUstream streams;
static CUevent events;
static uint64_t next_ticket;

static CUresult unlock_with(CUresult result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

/* The default stream and the blocking streams of its context wait for each other. */
static bool has_earlier_work(CUstream stream, uint64_t ticket)
{
    for (CUstream other = streams; other; other = other->next) {
        bool ordered = other == stream ||
                       (other->kind == DEFAULT_STREAM && stream->kind == BLOCKING_STREAM) ||
                       (other->kind == BLOCKING_STREAM && stream->kind == DEFAULT_STREAM);

        if (ordered && other->context == stream->context && other->first &&
            other->first->ticket < ticket)
            return true;
    }
    return false;
}

static void *serve(void *argument)
{
    CUstream stream = argument;

    pthread_mutex_lock(&lock);
    for (;;) {
        while (!stream->first && !stream->destroyed)
            pthread_cond_wait(&stream->has_work, &lock);
        struct work *work = stream->first;

        if (!work)
            break;
        while (has_earlier_work(stream, work->ticket))
            pthread_cond_wait(&progress, &lock);
        if (work->event) {
            work->event->time = stream->clock;
            work->event->pending--;
        } else {
            pthread_mutex_unlock(&lock);
            stream->clock += work->run(stream->context, work->data);
            pthread_mutex_lock(&lock);
        }
        stream->first = work->next;
        free(work->data);
        free(work);
        pthread_cond_broadcast(&progress);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static CUstream add_stream(CUcontext context, enum stream_kind kind)
{
    CUstream stream = must_calloc(1, sizeof(*stream));

    *stream = (struct CUstream_st){.next = streams, .context = context, .kind = kind};
    pthread_cond_init(&stream->has_work, NULL);
    streams = stream;
    return stream;
}

/* NULL unless the handle is that of a live stream, or stands for the context's default one. */
static CUstream find_stream(CUcontext context, CUstream handle)
{
    bool wants_default = handle == NULL || handle == CU_STREAM_LEGACY;

    for (CUstream stream = streams; stream; stream = stream->next)
        if (wants_default ? stream->context == context && stream->kind == DEFAULT_STREAM
                          : stream == handle && !stream->destroyed)
            return stream;
    return wants_default ? add_stream(context, DEFAULT_STREAM) : NULL;
}

static void enqueue(CUstream stream, struct work contents)
{
    struct work *work = must_calloc(1, sizeof(*work));

    *work = contents;
    work->ticket = next_ticket++;
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    if (!stream->has_thread)
        pthread_detach(node_start_thread(serve, stream));
    stream->has_thread = true;
    pthread_cond_signal(&stream->has_work);
}

CUresult stream_submit(CUcontext context, CUstream handle, work_fn *run, void *data)
{
    pthread_mutex_lock(&lock);
    CUstream stream = find_stream(context, handle);

    if (!stream || stream->context != context) {
        free(data);
        return unlock_with(CUDA_ERROR_INVALID_HANDLE);
    }
    enqueue(stream, (struct work){.run = run, .data = data});
    return unlock_with(CUDA_SUCCESS);
}

void stream_wait_for_context(CUcontext context)
{
    pthread_mutex_lock(&lock);
    for (CUstream stream = streams; stream; stream = stream->next)
        while (stream->context == context && stream->first)
            pthread_cond_wait(&progress, &lock);
    pthread_mutex_unlock(&lock);
}

/* Takes the lock, if it succeeds. */
static CUresult lock_stream(CUstream *stream)
{
    CUcontext context;

    TRY(context_current(&context));
    pthread_mutex_lock(&lock);
    *stream = find_stream(context, *stream);
    return *stream ? CUDA_SUCCESS : unlock_with(CUDA_ERROR_INVALID_HANDLE);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    CUcontext context;

    TRY(context_current(&context));
    if (!stream || flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    *stream = add_stream(context, flags ? NON_BLOCKING_STREAM : BLOCKING_STREAM);
    return unlock_with(CUDA_SUCCESS);
}

CUresult cuStreamQuery(CUstream stream)
{
    TRY(lock_stream(&stream));
    return unlock_with(has_earlier_work(stream, next_ticket) ? CUDA_ERROR_NOT_READY
                                                             : stream->context->broken);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    TRY(lock_stream(&stream));
    for (uint64_t ticket = next_ticket; has_earlier_work(stream, ticket);)
        pthread_cond_wait(&progress, &lock);
    return unlock_with(stream->context->broken);
}

CUresult cuStreamDestroy(CUstream stream)
{
    TRY(lock_stream(&stream));
    if (stream->kind == DEFAULT_STREAM)
        return unlock_with(CUDA_ERROR_INVALID_HANDLE);
    stream->destroyed = true;
    pthread_cond_signal(&stream->has_work);
    return unlock_with(CUDA_SUCCESS);
}

static bool is_event(CUevent handle)
{
    for (CUevent event = events; event; event = event->next)
        if (event == handle)
            return !event->destroyed;
    return false;
}

/* Takes the lock, if it succeeds. */
static CUresult lock_event(CUevent event)
{
    CUcontext context;

    TRY(context_current(&context));
    pthread_mutex_lock(&lock);
    return is_event(event) ? CUDA_SUCCESS : unlock_with(CUDA_ERROR_INVALID_HANDLE);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags)
{
    CUcontext context;

    TRY(context_current(&context));
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    CUevent event = must_calloc(1, sizeof(*event));

    event->context = context;
    event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    pthread_mutex_lock(&lock);
    event->next = events;
    *handle = events = event;
    return unlock_with(CUDA_SUCCESS);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    TRY(lock_stream(&stream));
    if (!is_event(event) || event->context != stream->context)
        return unlock_with(CUDA_ERROR_INVALID_HANDLE);
    event->recorded = true;
    event->pending++;
    enqueue(stream, (struct work){.event = event});
    return unlock_with(CUDA_SUCCESS);
}

CUresult cuEventQuery(CUevent event)
{
    TRY(lock_event(event));
    return unlock_with(event->pending ? CUDA_ERROR_NOT_READY : event->context->broken);
}

CUresult cuEventSynchronize(CUevent event)
{
    TRY(lock_event(event));
    while (event->pending)
        pthread_cond_wait(&progress, &lock);
    return unlock_with(event->context->broken);
}

CUresult cuEventDestroy(CUevent event)
{
    TRY(lock_event(event));
    event->destroyed = true;
    return unlock_with(CUDA_SUCCESS);
}

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end);
CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end);

CUresult cuEventElapsedTime_v2(float *ms, CUevent start, CUevent end)
{
    TRY(lock_event(start));
    if (!is_event(end) || start->context != end->context || !start->timed || !end->timed ||
        !start->recorded || !end->recorded)
        return unlock_with(CUDA_ERROR_INVALID_HANDLE);
    if (start->pending || end->pending)
        return unlock_with(CUDA_ERROR_NOT_READY);
    *ms = (float)((end->time - start->time) * 1e3);
    return unlock_with(CUDA_SUCCESS);
}

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
{
    return cuEventElapsedTime_v2(ms, start, end);
}

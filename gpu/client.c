/* client.c - run ddp-gpu-probe as a child and talk to it, without blocking. */
#include "common/base/debug.h"
#include "common/base/text.h"
#include "common/wire/json.h"
#include "gpu/client.h"
#include "gpu/memory_limit.h"
#include "gpu/portable.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The driver frees a dead process's contexts before it can be reaped, which takes seconds on a
 * node with many GPUs. */
enum { REAP_SECONDS = 15 };

struct probe_client {
    pid_t pid;   /* 0 once reaped */
    int control; /* in its place for a delegated probe; else -1 */
    int socket;
    int errors; /* the probe's stderr, in memory; or -1 */
    struct text input;
    enum probe_outcome end; /* PROBE_NO_REPLY while it runs */
    char ending[256];
    long earlier_oom_kills;
    bool out_of_memory;
    pthread_t guard;
    bool guarded;
    atomic_bool ended_by_guard;
};

static void *guard_memory(void *data)
{
    struct probe_client *probe = data;
    if (memory_limit_await(probe->socket)) {
        probe->ended_by_guard = true;
        shutdown(probe->socket, SHUT_RDWR);
    }
    return NULL;
}

static struct probe_client *fail_to_start(struct probe_client *probe)
{
    probe->pid = 0;
    probe->end = PROBE_NOT_STARTED;
    snprintf(probe->ending, sizeof(probe->ending), "could not start: %s",
             errno == ENOENT ? "it is missing, as in a build without CUDA" : strerror(errno));
    return probe;
}

static bool delegate(struct probe_client *probe, const struct probe_spec *spec, char *const *argv,
                     int socket)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC), ends[2];
    struct delegate_order order = {
        .fds = {
            {nothing, nothing, probe->errors < 0 ? nothing : probe->errors, [PROBE_FD] = socket},
            PROBE_FD + 1}};
    for (; *argv; argv++)
        strlist_add(&order.argv, *argv);
    for (char *const *entry = spec->env; entry && *entry; entry++)
        strlist_add(&order.env, *entry);
    bool made = (!spec->portable || portable_pack(&order)) && delegate_make_control(&order, ends);
    int error = errno;
    if (made) {
        probe->control = ends[0];
        descriptors_send(spec->task_link, "beat", sizeof("beat"),
                         &(struct descriptors){{ends[1]}, 1});
        close(ends[1]);
    }
    while (order.fds.count > PROBE_FD + 1)
        close(order.fds.fds[--order.fds.count]);
    close(nothing);
    delegate_clear(&order);
    errno = error;
    return made;
}

struct probe_client *probe_client_start(const struct probe_spec *spec)
{
    int ends[2];
    struct probe_client *probe = must_calloc(1, sizeof(*probe));
    probe->control = probe->socket = probe->errors = -1;
    probe->earlier_oom_kills = memory_limit_kills();
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_to_start(probe);
    probe->socket = ends[0];
    probe->errors = memfd_create("ddp-gpu-probe", MFD_CLOEXEC);

    char *argv[] = {(char *)spec->path, "--nccl", (char *)spec->nccl_path, NULL};
    if (!spec->nccl_path || !*spec->nccl_path)
        argv[1] = NULL;
    if (!spec->task_link)
        probe->pid = process_start(&(struct process_spec){
            .argv = argv,
            .env = spec->env,
            .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, probe->errors, [PROBE_FD] = ends[1]},
            .fd_count = PROBE_FD + 1,
        });
    if (spec->task_link ? !delegate(probe, spec, argv, ends[1]) : probe->pid <= 0)
        fail_to_start(probe);
    else
        probe->guarded = pthread_create(&probe->guard, NULL, guard_memory, probe) == 0;
    close(ends[1]);
    return probe;
}

int probe_client_fd(const struct probe_client *probe)
{
    return probe->socket;
}

pid_t probe_client_pid(const struct probe_client *probe)
{
    return probe->pid;
}

/* Removes NCCL's IDs and CUDA's memory handles from `json`, and logs the rest. */
static void log_without_secrets(const char *label, json_t *json)
{
    if (!debug_is_on())
        return;
    json_object_del(json, "ids");
    json_object_del(json, "parts");
    json_object_del(json, "peers");
    const json_t *gpus = json_object_get(json, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_object_del(json_array_get(gpus, i), "handle");
        json_debug("a GPU's result is", json_array_get(gpus, i));
    }
    json_object_del(json, "gpus");
    if (json_object_size(json) > 0)
        json_debug(label, json);
}

bool probe_client_send(struct probe_client *probe, const struct probe_request *request)
{
    json_t *json = wire_encode(&probe_request_type, request);
    char *line = json_dumps(json, JSON_COMPACT);
    log_without_secrets("asking the probe", json);
    json_decref(json);
    size_t length = line ? strlen(line) + 1 : 0;
    bool sent = false;
    if (length > 0 && length <= PROBE_MAX_MESSAGE) {
        line[length - 1] = '\n';
        /* The socket holds several of the largest requests: a probe that fills it has stopped. */
        sent = send(probe->socket, line, length, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)length;
    }
    free(line);
    if (!sent)
        shutdown(probe->socket, SHUT_RDWR); /* so that probe_client_receive() tells of it */
    return sent;
}

/* The last line on the probe's stderr, which is where the loader and abort() explain themselves. */
static const char *last_words(const struct probe_client *probe, char *tail, size_t size)
{
    off_t end = lseek(probe->errors, 0, SEEK_END), room = (off_t)size - 1;
    ssize_t length = pread(probe->errors, tail, room, end > room ? end - room : 0);
    while (length > 0 && tail[length - 1] == '\n')
        length--;
    tail[length > 0 ? length : 0] = '\0';
    char *line = strrchr(tail, '\n');
    return text_make_printable(line ? line + 1 : tail);
}

static bool await_ending(struct probe_client *probe, double seconds, struct delegate_ending *ending)
{
    if (probe->control >= 0)
        return delegate_await(probe->control, seconds, ending);
    if (probe->pid > 0 && process_wait(probe->pid, seconds, &ending->status))
        probe->pid = 0;
    return probe->pid <= 0;
}

static void describe_ending(struct probe_client *probe)
{
    struct delegate_ending ending = {0};
    char how[64] = "ended", tail[180];
    probe->end = PROBE_CRASHED;
    if (await_ending(probe, 1, &ending)) {
        int status = ending.status;
        if ((errno = ending.error)) {
            fail_to_start(probe);
            return;
        }
        if (WIFEXITED(status) && WEXITSTATUS(status) == 127) /* the loader's status */
            probe->end = PROBE_NOT_STARTED;
        bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
        probe->out_of_memory = killed && memory_limit_kills() > probe->earlier_oom_kills;
        if (probe->out_of_memory)
            snprintf(how, sizeof(how), "was killed for lack of memory");
        else if (WIFSIGNALED(status))
            snprintf(how, sizeof(how), "ended on signal %d (%s)", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
        else if (probe->end == PROBE_NOT_STARTED)
            snprintf(how, sizeof(how), "could not start");
        else
            snprintf(how, sizeof(how), "exited with status %d", WEXITSTATUS(status));
    }
    if (probe->ended_by_guard && !probe->out_of_memory) {
        probe->out_of_memory = true;
        snprintf(how, sizeof(how), "stopped short of the job's memory limit");
    }
    const char *words = last_words(probe, tail, sizeof(tail));
    snprintf(probe->ending, sizeof(probe->ending), "%s%s%s", how, *words ? ": " : "", words);
    debug_log("the probe %s", probe->ending);
}

/* Takes the first line of the input, which ends at `newline`. */
static bool take_reply(struct text *input, const char *newline, struct probe_reply *reply)
{
    size_t length = newline + 1 - input->data;
    json_t *json = length <= PROBE_MAX_MESSAGE ? json_loadb(input->data, length, 0, NULL) : NULL;
    input->length -= length;
    memmove(input->data, newline + 1, input->length);
    bool valid = json_is_object(json);
    wire_decode(&probe_reply_type, json, reply);
    reply->outcome = PROBE_ANSWERED;
    log_without_secrets("the probe answers", json);
    json_decref(json);
    return valid;
}

bool probe_client_receive(struct probe_client *probe, struct probe_reply *reply)
{
    struct text *input = &probe->input;
    while (!probe->end) {
        const char *newline = input->length ? memchr(input->data, '\n', input->length) : NULL;
        if (newline && take_reply(input, newline, reply))
            return true;
        if (newline || input->length >= PROBE_MAX_MESSAGE) {
            snprintf(probe->ending, sizeof(probe->ending), "sent a malformed reply");
            probe->end = PROBE_CRASHED;
            break;
        }
        char chunk[4096];
        ssize_t length = recv(probe->socket, chunk, sizeof(chunk), MSG_DONTWAIT);
        if (length > 0)
            text_append(input, chunk, length);
        else if (length < 0 && (errno == EAGAIN || errno == EINTR))
            return false;
        else
            describe_ending(probe);
    }
    *reply = probe_reply_empty();
    reply->outcome = probe->end;
    reply->out_of_memory = probe->out_of_memory;
    reply->error = must_strdup(probe->ending);
    return true;
}

bool probe_client_stop(struct probe_client *probe)
{
    if (!probe)
        return true;
    /* An orderly end of NCCL can hang, and the probe holds nothing that the kernel and the driver
     * do not clean up: see nameless_shm.c. */
    if (probe->control >= 0)
        shutdown(probe->control, SHUT_WR);
    else if (probe->pid > 0)
        kill(probe->pid, SIGKILL);
    bool gone = await_ending(probe, REAP_SECONDS, &(struct delegate_ending){0});
    if (probe->guarded) {
        shutdown(probe->socket, SHUT_RDWR);
        pthread_join(probe->guard, NULL);
    }
    if (probe->control >= 0)
        close(probe->control);
    if (probe->socket >= 0)
        close(probe->socket);
    if (probe->errors >= 0)
        close(probe->errors);
    free(probe->input.data);
    free(probe);
    return gone;
}

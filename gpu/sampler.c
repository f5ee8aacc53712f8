/* sampler.c - ask NVML about GPUs that are in use, through the child ddp-nvml. */
#include "common/base/clock.h"
#include "common/base/process.h"
#include "gpu/sampler.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define REAP_SECONDS 0.1

struct gpu_sampler {
    pid_t pid;
    int socket;
    bool owed;
    double asked;
};

struct gpu_sampler *gpu_sampler_start(const struct strlist *pci, char *const *env)
{
    struct gpu_sampler *sampler = must_calloc(1, sizeof(*sampler));
    int ends[2];
    sampler->socket = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return sampler;
    struct strlist argv = {0};
    char *path = process_installed(NULL, "ddp-nvml");
    strlist_add(&argv, path);
    strlist_add_all(&argv, pci);
    sampler->socket = ends[0];
    sampler->pid = process_start(&(struct process_spec){
        .argv = argv.items,
        .env = env,
        .fds = {ends[1], PROCESS_DEV_NULL, PROCESS_DEV_NULL},
        .fd_count = 3,
    });
    close(ends[1]);
    strlist_clear(&argv);
    free(path);
    return sampler;
}

void gpu_sampler_ask(struct gpu_sampler *sampler)
{
    if (sampler->owed || sampler->socket < 0)
        return;
    /* If the child is gone, the socket is readable, and the sample says so. */
    send(sampler->socket, "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    sampler->owed = true;
    sampler->asked = clock_awake();
}

double gpu_sampler_waited(const struct gpu_sampler *sampler)
{
    return sampler->owed ? clock_awake() - sampler->asked : 0;
}

int gpu_sampler_fd(const struct gpu_sampler *sampler)
{
    return sampler->socket;
}

static void end_child(struct gpu_sampler *sampler)
{
    if (sampler->pid > 0)
        process_kill(sampler->pid, REAP_SECONDS);
    if (sampler->socket >= 0)
        close(sampler->socket);
    *sampler = (struct gpu_sampler){.socket = -1};
}

bool gpu_sampler_take(struct gpu_sampler *sampler, struct gpu_sample *sample)
{
    static char packet[SAMPLE_MAX_BYTES];
    if (sampler->socket < 0)
        return false;
    ssize_t length = recv(sampler->socket, packet, sizeof(packet), MSG_DONTWAIT);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    json_t *json = length > 0 ? json_loadb(packet, (size_t)length, 0, NULL) : NULL;
    const struct gpu_sample none = {
        .error = sampler->pid > 0 ? "ddp-nvml has ended"
                                  : "ddp-nvml cannot start; a build without nvml.h lacks it"};
    if (json_is_object(json))
        wire_decode(&gpu_sample_type, json, sample);
    else
        wire_copy(&gpu_sample_type, &none, sample);
    json_decref(json);
    sampler->owed = false;
    if (*sample->error)
        end_child(sampler);
    return true;
}

void gpu_sampler_stop(struct gpu_sampler *sampler)
{
    if (sampler)
        end_child(sampler);
    free(sampler);
}

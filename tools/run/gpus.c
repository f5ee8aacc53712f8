/* gpus.c - count the visible GPUs, without loading CUDA into this process. */
#include "tools/run/gpus.h"
#include "common/clock.h"
#include "common/status.h"
#include "common/text.h"
#include "probe/client.h"
#include "wire/json.h"
#include "findings/print.h"
#include "tools/run/complain.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static json_t *ask_for_list(struct probe_client *probe, double seconds)
{
    struct notice notice = notice_start();
    double deadline = notice.started + seconds;
    json_t *request = json_pack("{ss}", "op", "list"), *reply = NULL;
    probe_client_send(probe, request);
    json_decref(request);

    char ending[256];
    int got;
    while ((got = probe_client_receive(probe, &reply, ending, sizeof(ending))) == 0) {
        if (clock_awake() >= deadline) {
            probe_client_stop(probe);
            complain(
                STATUS_FAULT,
                "see whether nvidia-smi hangs too; if the machine is only slow, raise --timeout",
                "the CUDA driver did not start within %.0f s", seconds);
        }
        int waited = notice_due(&notice);
        if (waited)
            print_line("waiting for the CUDA driver to list the GPUs (%d s so far)", waited);
        poll(&(struct pollfd){.fd = probe_client_fd(probe), .events = POLLIN}, 1,
             clock_poll_ms(deadline));
    }
    if (got < 0)
        complain(STATUS_FAULT, "see whether nvidia-smi works, and look for Xid errors in dmesg",
                 "the GPUs could not be counted: the probe %s", ending);
    return reply;
}

long gpus_count(const char *helper, double seconds, char **why_none)
{
    char *path = must_format("%.*s/ddp-gpu-probe", (int)(strrchr(helper, '/') - helper), helper);
    struct probe_client *probe =
        probe_client_start(&(struct probe_spec){.path = path, .env = environ});
    if (!probe && errno != ENOENT)
        complain(STATUS_REFUSED, NULL, "%s cannot start: %s", path, strerror(errno));
    free(path);
    if (!probe) {
        *why_none = must_strdup("this build of " PACKAGE " has no CUDA support");
        return 0;
    }
    json_t *reply = ask_for_list(probe, seconds);
    probe_client_stop(probe);
    long count = (long)json_array_size(json_object_get(reply, "gpus"));
    const char *error =
        json_flag(reply, "foreign") ? "the GPUs are not NVIDIA's" : json_text(reply, "error");
    if (count == 0)
        *why_none = must_strdup(*error ? error : "the driver shows none");
    json_decref(reply);
    return count;
}

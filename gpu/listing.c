/* listing.c - the GPUs that the driver shows, learnt without opening any. */
#include "common/base/clock.h"
#include "common/findings/print.h"
#include "gpu/listing.h"

#include <poll.h>
#include <unistd.h>

struct probe_reply listing_take(const struct listing_order *order)
{
    struct probe_client *probe = probe_client_start(
        &(struct probe_spec){order->probe_path, environ, .nccl_path = order->nccl_path});
    struct probe_request request = LISTING_REQUEST;
    request.facts = order->facts;
    probe_client_send(probe, &request);

    struct probe_reply reply = probe_reply_empty();
    struct notice notice = notice_start();
    double deadline = notice.started + order->seconds;
    while (!probe_client_receive(probe, &reply)) {
        if (clock_awake() >= deadline) {
            reply.outcome = PROBE_TIMED_OUT;
            reply.error = must_format("got no answer within %.0f s", order->seconds);
            break;
        }
        int waited = notice_due(&notice);
        if (waited && order->announce)
            print_line("waiting for the CUDA driver to list the GPUs (%d s so far)", waited);
        poll(&(struct pollfd){.fd = probe_client_fd(probe), .events = POLLIN}, 1,
             clock_poll_ms(deadline));
    }
    probe_client_stop(probe);
    return reply;
}

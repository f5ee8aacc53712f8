/* holder.c - keep the connection to the PMIx server open, whatever becomes of this process.
 *
 * Slurm kills a step when a client's connection closes before PMIx_Finalize(). A descriptor that
 * waits in a socket's queue stays open as long as that socket does, so the holder sends the
 * connection to itself. PMIx does not tell its descriptor, and must be covered from its greeting
 * on, so send() is wrapped. */
#include "common/base/descriptors.h"
#include "pmix_glue/holder.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

static int holder_fd = -1;
static _Thread_local bool awaits_greeting;

void holder_take_next_connection(int holder)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct sockaddr *address = (struct sockaddr *)&name;
    socklen_t length = sizeof(name);
    /* The kernel chooses the name. Once it is connected to itself, no stranger can send to it. */
    awaits_greeting = bind(holder, address, sizeof(name.sun_family)) == 0 &&
                      getsockname(holder, address, &length) == 0 &&
                      connect(holder, address, length) == 0;
    holder_fd = awaits_greeting ? holder : -1;
}

/* Name services, which PMIx may use first, speak over Unix or datagram sockets. */
static bool is_tcp(int fd)
{
    int protocol = 0;
    getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
    return protocol == IPPROTO_TCP;
}

__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (awaits_greeting && is_tcp(fd)) {
        awaits_greeting = false;
        descriptors_send(holder_fd, "", 1, &(struct descriptors){{fd}, 1});
    }
    return sendto(fd, buf, n, flags, NULL, 0);
}

void holder_release(void)
{
    recv(holder_fd, NULL, 0, MSG_DONTWAIT);
}

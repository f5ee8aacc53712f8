/* inner.c - how ddp-run, as a task of a watched step, tells the node's watcher of a failure. */
#include "watch/inner.h"
#include "net/net.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int open_socket(const struct request_slurm *step, struct net_address *address)
{
    char name[64];
    snprintf(name, sizeof(name), "spank-ddp/watch/%s.%s", step->job, step->step);
    *address = net_abstract(name);
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

int inner_listen(const struct request_slurm *step)
{
    struct net_address address;
    int fd = *step->job ? open_socket(step, &address) : -1;
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
                    bind(fd, &address.any, address.length) != 0)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

void inner_tell(const struct request_slurm *step, struct inner_failure failure)
{
    struct net_address address;
    int fd = open_socket(step, &address);
    if (fd < 0)
        return;
    sendto(fd, &failure, sizeof(failure), 0, &address.any, address.length);
    close(fd);
}

bool inner_receive(int fd, struct inner_failure *failure)
{
    /* With room for nothing else, the kernel drops any descriptors that are sent along. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){failure, sizeof(*failure)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(fd, &message, 0) != sizeof(*failure))
        return false;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    struct ucred sender;
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(header), sizeof(sender));
    return sender.uid == getuid() && failure->rank >= 0;
}

/* mailbox.c - how a process on the node tells a step's agent what only it knows. */
#include "common/launch/mailbox.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int open_socket(const char *job, const char *step, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "spank-ddp/watch/%.32s.%.32s",
             job, step);
    return socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static socklen_t length_of(const struct sockaddr_un *address)
{
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

int mailbox_open(const char *job, const char *step)
{
    struct sockaddr_un address;
    int fd = *job ? open_socket(job, step, &address) : -1;
    if (fd >= 0 && (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
                    bind(fd, (struct sockaddr *)&address, length_of(&address)) != 0)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

void mailbox_send(const char *job, const char *step, const void *note, size_t size)
{
    struct sockaddr_un address;
    int fd = open_socket(job, step, &address);
    if (fd < 0)
        return;
    sendto(fd, note, size, 0, (struct sockaddr *)&address, length_of(&address));
    close(fd);
}

bool mailbox_receive(int fd, void *note, size_t size, struct mailbox_sender *sender)
{
    /* With room for nothing else, the kernel drops any descriptors that are sent along. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_name = &sender->address,
                             .msg_namelen = sizeof(sender->address),
                             .msg_iov = &(struct iovec){note, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(fd, &message, 0) != (ssize_t)size)
        return false;
    sender->length = message.msg_namelen;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    struct ucred credentials;
    if (!header || header->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&credentials, CMSG_DATA(header), sizeof(credentials));
    return credentials.uid == getuid();
}

void mailbox_answer(int fd, const struct mailbox_sender *sender, unsigned char answer)
{
    sendto(fd, &answer, 1, 0, (const struct sockaddr *)&sender->address, sender->length);
}

unsigned char mailbox_ask(const char *job, const char *step, const void *note, size_t size,
                          int seconds)
{
    struct sockaddr_un address;
    unsigned char answer = 0;
    int fd = open_socket(job, step, &address);
    /* Bound to no name, it gets one from the kernel. */
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(sa_family_t)) == 0 &&
        connect(fd, (struct sockaddr *)&address, length_of(&address)) == 0 &&
        send(fd, note, size, 0) > 0 &&
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, seconds * 1000) > 0)
        recv(fd, &answer, 1, 0);
    close(fd);
    return answer;
}

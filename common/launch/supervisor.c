/* supervisor.c - start a step's supervisor, and wait for its end. */
#include "common/launch/supervisor.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/handover.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define FINISH_SECONDS 10 /* far more than its own waits add up to */

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6; /* its port lies where IPv4's does */
};

/* Sets `port` to the one that it got. */
static int bind_to(int family, int type, int *port)
{
    union address address = {.v6 = {.sin6_family = (sa_family_t)family}};
    socklen_t length = family == AF_INET ? sizeof(address.v4) : sizeof(address.v6);
    address.v4.sin_port = htons((uint16_t)*port);
    int fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (type == SOCK_STREAM) /* an earlier step's connections may be in TIME_WAIT */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address.any, length) != 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) != 0)) {
        close(fd);
        return -1;
    }
    getsockname(fd, &address.any, &length);
    *port = ntohs(address.v4.sin_port);
    return fd;
}

static int bind_to_all(int type, int *port)
{
    int fd = bind_to(AF_INET6, type, port);
    return fd >= 0 || errno == EADDRINUSE ? fd : bind_to(AF_INET, type, port);
}

struct supervisor supervisor_listen(struct port_range range)
{
    int count = range.last - range.first + 1;
    for (int i = 0; i < count; i++) {
        int port = range.first + (int)((getpid() + (long)i) % count);
        int listener = bind_to_all(SOCK_STREAM, &port);
        if (listener >= 0)
            return (struct supervisor){listener, bind_to_all(SOCK_DGRAM, &port), .port = port};
    }
    return (struct supervisor){0};
}

void supervisor_start(struct supervisor *supervisor, const char *program,
                      const struct request *request, int evidence)
{
    struct strlist env = {0}; /* without the key */
    for (char **entry = environ; *entry; entry++)
        if (!text_after(*entry, HANDOVER_PREFIX))
            strlist_add(&env, *entry);
    int file = request_to_file(request), ends[2];
    if (file >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        pid_t pid = process_start(&(struct process_spec){
            .argv = (char *const[]){(char *)program, PACKAGE_VERSION, NULL},
            .env = env.items,
            .fds = {PROCESS_DEV_NULL, PROCESS_DEV_NULL, STDERR_FILENO, file, supervisor->listener,
                    supervisor->alarm, ends[1], evidence >= 0 ? evidence : ends[1]},
            .fd_count = SUPERVISOR_FDS,
            .outlives = true, /* this thread; it ends when the channel closes */
            .exec_seconds = FINISH_SECONDS,
        });
        close(ends[1]);
        supervisor->pid = pid > 0 ? pid : 0;
        supervisor->channel = ends[0];
    }
    strlist_clear(&env);
    close(file);
    close(supervisor->listener);
    close(supervisor->alarm);
}

bool supervisor_finish(const struct supervisor *supervisor, int status)
{
    if (!supervisor->pid)
        return false;
    send(supervisor->channel, &(char){(char)status}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    /* It closes the channel as its last act. One that is stopped is not waited for. */
    struct pollfd closed = {.fd = supervisor->channel, .events = POLLRDHUP};
    double deadline = clock_awake() + FINISH_SECONDS;
    siginfo_t stopped = {0};
    while (waitid(P_PID, (id_t)supervisor->pid, &stopped, WSTOPPED | WNOHANG) == 0 &&
           !stopped.si_pid && clock_awake() < deadline &&
           poll(&closed, 1, clock_poll_ms(deadline)) <= 0)
        continue;
    process_kill(supervisor->pid, 1);
    return recv(supervisor->channel, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
}

void supervisor_raise_alarm(const char *host, int port, const char *token, uid_t user)
{
    union address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)}};
    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1)
        address.any.sa_family = AF_INET;
    else if (inet_pton(AF_INET6, host, &address.v6.sin6_addr) != 1)
        return;
    /* A firewall's rules for that user then apply. The change is for this thread alone. */
    int before = setfsuid(user);
    int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setfsuid((uid_t)before);
    if (fd < 0)
        return;
    sendto(fd, token, strlen(token), 0, &address.any, sizeof(address));
    close(fd);
}

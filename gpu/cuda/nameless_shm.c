/* nameless_shm.c - give NCCL shared memory that ends with the probe, however the probe ends.
 *
 * NCCL makes its segments with mkstemp("/dev/shm/nccl-XXXXXX"), sends the six characters to its
 * peers, which open() the file, and removes some only when the communicator is destroyed. A probe
 * is killed instead, and nobody may be left to clean up. So the probe defines mkstemp(), open() and
 * unlink() in the C library's place, and these files never get a name. They are still in /dev/shm,
 * and take its space as the program's will.
 *
 * The six characters become a mark that mkstemp() never uses, and the address of an abstract Unix
 * socket that hands out the file's descriptor. NCCL passes GPU memory by such sockets too. Unlike
 * /proc/PID/fd, they work between PID and user namespaces. If any of this fails, NCCL gets an
 * ordinary file. */
#include "common/base/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define TEMPLATE "/dev/shm/nccl-XXXXXX"
#define MARKED "/dev/shm/nccl-@"

/* A socket that is bound to no address gets five characters from the kernel: see unix(7). */
enum { KEY_LENGTH = 5, ADDRESS_SIZE = offsetof(struct sockaddr_un, sun_path) + 1 + KEY_LENGTH };

/* The labels keep these apart from the headers' fortified versions. Every other path goes on to the
 * C library under the call's second name. */
int nameless_mkstemp(char *path) __asm__("mkstemp");
int nameless_open(const char *path, int flags, ...) __asm__("open");
int nameless_unlink(const char *path) __asm__("unlink");

/* An epoll set of listeners, each with its file, that a thread serves; or -1. */
static int offers = -1;

static int receive_file(int link)
{
    struct descriptors received;
    TEMP_FAILURE_RETRY(descriptors_receive(link, &(char){0}, 1, &received));
    if (received.count == 1)
        return received.fds[0];
    descriptors_close(&received);
    return -1;
}

static void *serve(void *unused)
{
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(offers, &event, 1, -1) != 1)
            continue;
        int link = accept4((int)(event.data.u64 >> 32), NULL, NULL, SOCK_CLOEXEC);
        if (link < 0) {
            usleep(1000); /* out of descriptors, and the caller is still waiting */
            continue;
        }
        if (descriptors_peer_is_own(link))
            descriptors_send(link, "", 1,
                             &(struct descriptors){{(int)(uint32_t)event.data.u64}, 1});
        close(link);
    }
    return unused;
}

static void start_serving(void)
{
    pthread_t thread;
    offers = epoll_create1(EPOLL_CLOEXEC);
    if (offers >= 0 && pthread_create(&thread, NULL, serve, NULL) != 0) {
        close(offers);
        offers = -1;
    }
}

/* Hands out `file` for as long as the probe lives, and writes where into `path`. It keeps a
 * descriptor of its own, since some releases of NCCL close theirs at once. */
static bool offer(int file, char *path)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_serving);

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int kept = fcntl(file, F_DUPFD_CLOEXEC, 0);
    struct epoll_event event = {EPOLLIN, {.u64 = (uint64_t)listener << 32 | (uint32_t)kept}};
    if (listener >= 0 && kept >= 0 &&
        bind(listener, (struct sockaddr *)&address, sizeof(address.sun_family)) == 0 &&
        getsockname(listener, (struct sockaddr *)&address, &size) == 0 && size == ADDRESS_SIZE &&
        listen(listener, SOMAXCONN) == 0 &&
        epoll_ctl(offers, EPOLL_CTL_ADD, listener, &event) == 0) {
        memcpy(mempcpy(path, MARKED, strlen(MARKED)), address.sun_path + 1, KEY_LENGTH);
        return true;
    }
    if (listener >= 0)
        close(listener);
    if (kept >= 0)
        close(kept);
    return false;
}

static int fetch(const char *key)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, key, KEY_LENGTH);
    int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), file = -1;
    if (link < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(link, (struct sockaddr *)&address, ADDRESS_SIZE)) == 0 &&
        descriptors_peer_is_own(link))
        file = receive_file(link);
    close(link);
    if (file < 0)
        errno = ENOENT;
    return file;
}

static bool is_marked(const char *path)
{
    return path && strncmp(path, MARKED, strlen(MARKED)) == 0 && strlen(path) == strlen(TEMPLATE);
}

/* A site tells NCCL so where a node's ranks cannot reach each other by them. */
static bool avoids_abstract_sockets(void)
{
    const char *setting = getenv("NCCL_IPC_USE_ABSTRACT_SOCKET");
    return setting && strcmp(setting, "0") == 0;
}

int nameless_mkstemp(char *path)
{
    if (strcmp(path, TEMPLATE) != 0 || avoids_abstract_sockets())
        return mkstemp64(path);
    int file = open64("/dev/shm", O_TMPFILE | O_EXCL | O_RDWR, 0600);
    if (file >= 0 && offer(file, path))
        return file;
    if (file >= 0)
        close(file);
    return mkstemp64(path);
}

int nameless_open(const char *path, int flags, ...)
{
    if (is_marked(path))
        return fetch(path + strlen(MARKED));
    va_list args;
    va_start(args, flags);
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(args, mode_t) : 0;
    va_end(args);
    return open64(path, flags, mode);
}

int nameless_unlink(const char *path)
{
    return is_marked(path) ? 0 : unlinkat(AT_FDCWD, path, 0);
}

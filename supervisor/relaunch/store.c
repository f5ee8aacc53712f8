/* store.c - the one place where a job keeps its bad nodes. */
#include "supervisor/relaunch/store.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/launch/recovery.h"
#include "supervisor/relaunch/child.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#define LOCK_SECONDS 60
#define UNLOCK_SECONDS 5
#define TURN_SECONDS 3 /* the srun ahead may be waiting for resources */
#define RESERVE_SECONDS 0.3
#define RETRY_SECONDS 0.02

enum { MOST_BYTES = 1 << 20 };

/* On the file's own host. */
static const char *store_path(const struct srun *srun)
{
    const char *value = env_get(srun->env.items, JOB_NODES_VARIABLE);
    return value ? strstr(value, "/proc/") : NULL;
}

/* -1 where that path leads to another process's file, or to none. */
static int open_here(const struct srun *srun, int flags)
{
    const char *path = store_path(srun);
    char target[64] = "";
    if (!path || readlink(path, target, sizeof(target) - 1) < 0)
        return -1;
    char *expected = must_format("/memfd:" JOB_STORE_NAME " ", strtol(srun->job, NULL, 10));
    bool is_ours = text_after(target, expected);
    free(expected);
    return is_ours ? open(path, O_RDWR | flags) : -1;
}

static void read_list(int fd, struct strlist *bad)
{
    struct text list = {0};
    text_read_fd(fd, MOST_BYTES, &list);
    strlist_split(bad, list.data, ",\n");
    free(list.data);
}

void store_read(const struct srun *srun, struct strlist *bad)
{
    int fd = open_here(srun, O_CLOEXEC);
    if (fd < 0)
        return;
    read_list(fd, bad);
    close(fd);
}

/* The step prints the list, and holds the lock until its input ends. */
static void start_step(struct store *store, const struct srun *srun, const char *batch_host)
{
    struct srun step = srun_beside(srun, &(struct strlist){(char **)&batch_host, 1}, "ddp-spare");
    struct strlist words = step.words, env = step.env;
    strlist_split(&words, "sh -ec", " ");
    strlist_add(&words, "exec 3<\"$0\"; flock 3; echo \"$(cat <&3)\"; "
                        "! read -r list || echo \"$list\" 1<>\"$0\"");
    strlist_add(&words, store_path(srun));

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        struct process_spec spec = {
            words.items, env.items, {ends[1], ends[1], PROCESS_DEV_NULL}, .fd_count = 3};
        *store = (struct store){ends[0], process_start(&spec)};
        close(ends[1]);
    }
    strlist_clear(&words);
    strlist_clear(&env);
}

static bool lock_by_step(const struct store *store, double deadline, struct strlist *bad)
{
    struct text line = {0};
    char byte = 0;
    while (byte != '\n' && store->srun > 0 && child_await_input(store->srun, store->fd, deadline) &&
           read(store->fd, &byte, 1) == 1)
        text_append(&line, &byte, 1);
    strlist_split(bad, line.data, ",\n");
    free(line.data);
    return byte == '\n';
}

bool store_lock(struct store *store, const struct srun *srun, const char *batch_host,
                struct strlist *bad)
{
    double deadline = clock_awake() + LOCK_SECONDS;
    *store = (struct store){.fd = open_here(srun, O_CLOEXEC)};
    if (store->fd < 0) {
        if (*batch_host && store_path(srun))
            start_step(store, srun, batch_host);
        return lock_by_step(store, deadline, bad);
    }
    while (flock(store->fd, LOCK_EX | LOCK_NB) != 0) {
        if (clock_awake() >= deadline)
            return false;
        clock_sleep(RETRY_SECONDS);
    }
    read_list(store->fd, bad);
    return true;
}

/* The list only grows, so one write replaces it. */
void store_unlock(const struct store *store, const struct strlist *bad)
{
    if (bad) {
        char *list = strlist_join(bad, ",");
        lseek(store->fd, 0, SEEK_SET);
        dprintf(store->fd, "%s\n", list);
        free(list);
    }
    if (store->srun > 0) {
        shutdown(store->fd, SHUT_WR);
        child_end(store->srun, UNLOCK_SECONDS);
    }
    close(store->fd);
}

/* These locks are independent of flock()'s. Byte 0 is for the turn, and then there is one for each
 * node. */
static bool lock_byte(int fd, long byte)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){F_WRLCK, .l_start = byte, .l_len = 1}) == 0;
}

int store_take_turn(const struct srun *srun)
{
    int fd = open_here(srun, 0);
    double deadline = clock_awake() + TURN_SECONDS;
    while (fd >= 0 && !lock_byte(fd, 0) && clock_awake() < deadline)
        clock_sleep(RETRY_SECONDS);
    return fd;
}

void store_reserve_nodes(const struct srun *srun, const struct strlist *all, struct strlist *nodes,
                         size_t count)
{
    int fd = open_here(srun, 0);
    if (fd < 0)
        return;
    struct strlist reserved = {0};
    do {
        for (size_t i = 0; i < nodes->count && reserved.count < count; i++)
            if (lock_byte(fd, 1 + strlist_find(all, nodes->items[i])))
                strlist_add(&reserved, nodes->items[i]);
        if (reserved.count >= count) {
            strlist_clear(nodes);
            *nodes = reserved;
            return;
        }
        strlist_clear(&reserved);
        fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    } while (child_pause(clock_awake() + RESERVE_SECONDS));
}

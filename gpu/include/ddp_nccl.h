/* ddp_nccl.h - an NCCL communicator over all ranks, for a program without MPI.
 *
 *     cudaSetDevice(atoi(getenv("LOCAL_RANK")));
 *     ncclComm_t comm;
 *     if (ddp_nccl_comm_init(&comm) != ncclSuccess)
 *         return 1;
 *
 * Start the program with srun --ddp=on or with ddp-run, and link it with your own NCCL. Every rank
 * makes the call, and may make it again for another communicator. If it fails, it says why on
 * stderr. It changes no variable, so other communicators can be made as usual.
 *
 * For the length of the call, rank 0 listens on MASTER_PORT. The others ask there until all have
 * come, and then get NCCL's unique ID. It waits for DDP_ARRIVAL_TIMEOUT seconds, by default 300.
 * Names that end in an underscore are not for the program. */
#ifndef DDP_NCCL_H
#define DDP_NCCL_H

#include <nccl.h>

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#ifndef AI_PASSIVE /* -std=c99 and -std=c11 hide these */
struct addrinfo {
    int ai_flags, ai_family, ai_socktype, ai_protocol;
    socklen_t ai_addrlen;
    struct sockaddr *ai_addr;
    char *ai_canonname;
    struct addrinfo *ai_next;
};
int getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);
void freeaddrinfo(struct addrinfo *);
#endif

enum { DDP_NCCL_WAIT_, DDP_NCCL_GO_, DDP_NCCL_FAIL_ };

struct ddp_nccl_hello_ {
    char world[96]; /* tells this step's ranks from another's */
    int rank;
};

struct ddp_nccl_answer_ {
    struct ddp_nccl_hello_ hello; /* with the first rank that has not come */
    int verdict;
    ncclUniqueId id;
};

struct ddp_nccl_place_ {
    struct ddp_nccl_hello_ hello;
    int size, port, seconds;
    const char *host;
    time_t start;
};

/* -1 unless it is a number from 0 to `most`. */
static inline int ddp_nccl_number_(const char *name, long most)
{
    const char *text = getenv(name);
    char *end = NULL;
    long number = text && *text ? strtol(text, &end, 10) : -1;
    return end && !*end && number >= 0 && number <= most ? (int)number : -1;
}

static inline void ddp_nccl_set_patience_(int fd)
{
    struct timeval patience = {2, 0};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

/* On every address of that family. */
static inline int ddp_nccl_listen_(int family, int port)
{
    struct sockaddr_in6 address; /* its port lies where IPv4's does */
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), yes = 1, no = 0;
    memset(&address, 0, sizeof(address));
    address.sin6_family = (sa_family_t)family;
    address.sin6_port = htons((uint16_t)port);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof(no));
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    close(fd);
    return -1;
}

/* Answers one rank, and notes in `states` that it has come (1) and has had the verdict (2). Returns
 * 1 if it has had that for the first time. */
static inline int ddp_nccl_answer_one_(const struct ddp_nccl_place_ *place, int fd, char *states,
                                       struct ddp_nccl_answer_ *answer)
{
    struct ddp_nccl_hello_ hello;
    ddp_nccl_set_patience_(fd);
    if (recv(fd, &hello, sizeof(hello), MSG_WAITALL) != (ssize_t)sizeof(hello) ||
        memcmp(hello.world, place->hello.world, sizeof(hello.world)) != 0 || hello.rank <= 0 ||
        hello.rank >= place->size)
        return 0;
    int was_told = states[hello.rank] == 2;
    states[hello.rank] = (char)(1 + was_told);
    while (answer->hello.rank < place->size && states[answer->hello.rank])
        answer->hello.rank++;
    if (answer->verdict == DDP_NCCL_WAIT_ && answer->hello.rank == place->size)
        answer->verdict = DDP_NCCL_GO_;
    if (send(fd, answer, sizeof(*answer), MSG_NOSIGNAL) != (ssize_t)sizeof(*answer) ||
        answer->verdict == DDP_NCCL_WAIT_)
        return 0;
    states[hello.rank] = 2;
    return !was_told;
}

/* It holds no connection open, so it needs no more descriptors for many ranks than for two. */
static inline void ddp_nccl_serve_(const struct ddp_nccl_place_ *place, int listener, char *states,
                                   struct ddp_nccl_answer_ *answer)
{
    struct pollfd waiting = {listener, POLLIN, 0};
    time_t notice = place->start + 20, deadline = place->start + place->seconds;
    for (int told = 1; told < place->size;) {
        if (answer->verdict == DDP_NCCL_WAIT_ && time(NULL) >= notice) {
            fprintf(stderr, "ddp: waiting for rank %d to call ddp_nccl_comm_init()\n",
                    answer->hello.rank);
            notice += 120;
        }
        if (answer->verdict == DDP_NCCL_WAIT_ && time(NULL) > deadline)
            answer->verdict = DDP_NCCL_FAIL_;
        if (time(NULL) > deadline + 3) /* for the others to hear of it */
            break;
        int fd = poll(&waiting, 1, 1000) > 0 ? accept(listener, NULL, NULL) : -1;
        if (fd < 0)
            continue;
        told += ddp_nccl_answer_one_(place, fd, states, answer);
        close(fd);
    }
}

static inline ncclResult_t ddp_nccl_lead_(const struct ddp_nccl_place_ *place,
                                          struct ddp_nccl_answer_ *answer)
{
    ncclResult_t result = ncclGetUniqueId(&answer->id);
    answer->hello = place->hello;
    answer->hello.rank = 1;
    answer->verdict = place->size == 1 ? DDP_NCCL_GO_ : DDP_NCCL_WAIT_;
    if (result != ncclSuccess)
        fprintf(stderr, "ddp: error: ncclGetUniqueId: %s\n", ncclGetErrorString(result));
    if (result != ncclSuccess || place->size == 1)
        return result;

    int listener = ddp_nccl_listen_(AF_INET6, place->port);
    if (listener < 0)
        listener = ddp_nccl_listen_(AF_INET, place->port);
    char *states = listener >= 0 ? (char *)calloc((size_t)place->size, 1) : NULL;
    if (states) {
        ddp_nccl_serve_(place, listener, states, answer);
    } else {
        fprintf(stderr, "ddp: error: rank 0 cannot listen on MASTER_PORT=%d: %s\n", place->port,
                strerror(errno));
        result = ncclSystemError;
    }
    free(states);
    if (listener >= 0)
        close(listener);
    return result;
}

/* Leaves `answer` as it is unless rank 0 gives one. */
static inline void ddp_nccl_ask_(const struct ddp_nccl_place_ *place,
                                 const struct addrinfo *address, struct ddp_nccl_answer_ *answer)
{
    struct ddp_nccl_answer_ heard;
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    ddp_nccl_set_patience_(fd);
    if (connect(fd, address->ai_addr, address->ai_addrlen) == 0 &&
        send(fd, &place->hello, sizeof(place->hello), MSG_NOSIGNAL) > 0) {
        /* An answer that we do not stay for may count as given. */
        struct pollfd input = {fd, POLLIN, 0};
        while (poll(&input, 1, 1000) <= 0 && time(NULL) <= place->start + place->seconds)
            continue;
        if (recv(fd, &heard, sizeof(heard), MSG_WAITALL) == (ssize_t)sizeof(heard) &&
            memcmp(heard.hello.world, place->hello.world, sizeof(heard.hello.world)) == 0)
            *answer = heard;
    }
    close(fd);
}

static inline ncclResult_t ddp_nccl_follow_(const struct ddp_nccl_place_ *place,
                                            struct ddp_nccl_answer_ *answer)
{
    struct addrinfo hints, *addresses = NULL;
    memset(&hints, 0, sizeof(hints));
    hints.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(place->host, getenv("MASTER_PORT"), &hints, &addresses) != 0) {
        fprintf(stderr, "ddp: error: rank %d cannot look up MASTER_ADDR=%s\n", place->hello.rank,
                place->host);
        return ncclSystemError;
    }
    for (int pause = 10; time(NULL) <= place->start + place->seconds + 3;
         pause += pause < 500 ? pause : 0) {
        for (const struct addrinfo *next = addresses; next && answer->verdict == DDP_NCCL_WAIT_;
             next = next->ai_next)
            ddp_nccl_ask_(place, next, answer);
        if (answer->verdict != DDP_NCCL_WAIT_)
            break;
        poll(NULL, 0, pause);
    }
    freeaddrinfo(addresses);
    return ncclSuccess;
}

/* Select the rank's GPU first. */
static inline ncclResult_t ddp_nccl_comm_init(ncclComm_t *comm)
{
    struct ddp_nccl_place_ place;
    struct ddp_nccl_answer_ answer;
    const char *step = getenv("DDP_STEP");
    memset(&place, 0, sizeof(place));
    memset(&answer, 0, sizeof(answer));
    place.size = ddp_nccl_number_("WORLD_SIZE", 1 << 20);
    place.hello.rank = ddp_nccl_number_("RANK", place.size - 1);
    place.port = ddp_nccl_number_("MASTER_PORT", 65535);
    place.host = getenv("MASTER_ADDR");
    place.seconds = ddp_nccl_number_("DDP_ARRIVAL_TIMEOUT", 86400);
    if (place.seconds <= 0)
        place.seconds = 300;
    place.start = time(NULL);
    snprintf(place.hello.world, sizeof(place.hello.world), "ddp_nccl 1 %d %.60s", place.size,
             step ? step : "");
    if (place.hello.rank < 0 || (place.size > 1 && (place.port <= 0 || !place.host))) {
        fprintf(stderr,
                "ddp: error: this process is no rank: it lacks RANK, WORLD_SIZE, MASTER_ADDR "
                "or MASTER_PORT\n"
                "ddp:   start it with srun --ddp=on and a task for each GPU, or with ddp-run\n");
        return ncclInvalidUsage;
    }

    ncclResult_t result =
        place.hello.rank == 0 ? ddp_nccl_lead_(&place, &answer) : ddp_nccl_follow_(&place, &answer);
    if (result != ncclSuccess)
        return result;
    if (answer.verdict != DDP_NCCL_GO_) {
        fprintf(stderr, "ddp: error: rank %d has not called ddp_nccl_comm_init() within %d s\n",
                answer.hello.rank, place.seconds);
        return ncclSystemError;
    }
    result = ncclCommInitRank(comm, place.size, answer.id, place.hello.rank);
    if (result != ncclSuccess)
        fprintf(stderr, "ddp: error: ncclCommInitRank on rank %d: %s\n", place.hello.rank,
                ncclGetErrorString(result));
    return result;
}

#endif

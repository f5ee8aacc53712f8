/* clock.c - time in seconds, for measurements and for deadlines. */
#include "common/base/clock.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

#define LONGEST_GAP_NS 2000000000LL
#define LONGEST_POLL_MS 250

static int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

double clock_now(void)
{
    return (double)monotonic_ns() / 1e9;
}

double clock_awake(void)
{
    /* Lock-free, because the plugin calls this after fork() in a threaded program. */
    static _Atomic int64_t last_call, awake;
    int64_t before = atomic_load(&last_call), now = monotonic_ns();

    if (now > before && atomic_compare_exchange_strong(&last_call, &before, now) && before) {
        int64_t gap = now - before;
        atomic_fetch_add(&awake, gap < LONGEST_GAP_NS ? gap : LONGEST_GAP_NS / 2);
    }
    return (double)atomic_load(&awake) / 1e9;
}

int clock_poll_ms(double deadline)
{
    double left = (deadline - clock_awake()) * 1000;
    if (left <= 0)
        return 0;
    return left >= LONGEST_POLL_MS ? LONGEST_POLL_MS : (int)left + 1;
}

void clock_sleep(double seconds)
{
    double deadline = clock_awake() + seconds;
    for (int ms; (ms = clock_poll_ms(deadline)) > 0;)
        poll(NULL, 0, ms);
}

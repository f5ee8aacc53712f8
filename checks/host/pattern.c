/* pattern.c - the endless stream of test bytes that both ends of a link know.
 *
 * One period stays in the cache. Sending costs only the kernel's copy, and verifying is memcmp(),
 * which the C library does with the widest vector instructions that the processor has. */
#include "checks/host/pattern.h"

#include <sodium.h>
#include <string.h>
#include <sys/socket.h>

enum { PERIODS_PER_SEND = 8 };

void pattern_init(struct pattern *pattern, const unsigned char key[HOSTNET_KEY_BYTES])
{
    static const unsigned char label[] = "test pattern";
    unsigned char seed[randombytes_SEEDBYTES];
    crypto_generichash(seed, sizeof(seed), label, sizeof(label), key, HOSTNET_KEY_BYTES);
    randombytes_buf_deterministic(pattern->bytes, sizeof(pattern->bytes), seed);
}

/* How many of `length` bytes lie before the period ends. */
static size_t run_length(size_t offset, size_t length)
{
    size_t left = PATTERN_PERIOD - offset % PATTERN_PERIOD;
    return length < left ? length : left;
}

ssize_t pattern_send(const struct pattern *pattern, int fd, size_t offset, size_t length)
{
    struct iovec runs[PERIODS_PER_SEND];
    struct msghdr message = {.msg_iov = runs};
    while (length > 0 && message.msg_iovlen < PERIODS_PER_SEND) {
        size_t run = run_length(offset, length);
        runs[message.msg_iovlen++] =
            (struct iovec){(void *)&pattern->bytes[offset % PATTERN_PERIOD], run};
        offset += run;
        length -= run;
    }
    return sendmsg(fd, &message, MSG_NOSIGNAL);
}

bool pattern_matches(const struct pattern *pattern, size_t offset, const unsigned char *bytes,
                     size_t length)
{
    for (size_t done = 0, run; done < length; done += run) {
        run = run_length(offset + done, length - done);
        if (memcmp(bytes + done, &pattern->bytes[(offset + done) % PATTERN_PERIOD], run) != 0)
            return false;
    }
    return true;
}

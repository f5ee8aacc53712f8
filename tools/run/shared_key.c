/* shared_key.c - the secret by which the machines of a run know each other. */
#include "common/base/status.h"
#include "common/base/text.h"
#include "tools/run/complain.h"
#include "tools/run/shared_key.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOW_TO_MAKE                                                                          \
    "make one with (umask 077; head -c 32 /dev/urandom | base64 >ddp.key), copy it to each " \
    "machine, and give --key-file=ddp.key"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { SHORTEST_KEY = 16, LONGEST_KEY = 4096 };

static char *to_hex(const void *bytes, size_t length)
{
    return sodium_bin2hex(must_calloc(2 * length + 1, 1), 2 * length + 1, bytes, length);
}

static void read_file(const char *file, struct text *out)
{
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || !text_read_fd(fd, LONGEST_KEY + 1, out))
        complain(STATUS_REFUSED, NULL, "cannot read the key file %s: %s", file, strerror(errno));
    close(fd);
}

/* Editors, pasting and the shell add or drop such bytes unseen, on one machine and not another. */
static const char *trim(const char *key, size_t *length)
{
    if (*length > 0 && text_after(key, BYTE_ORDER_MARK)) {
        key += strlen(BYTE_ORDER_MARK);
        *length -= strlen(BYTE_ORDER_MARK);
    }
    for (; *length > 0 && isspace((unsigned char)*key); --*length)
        key++;
    while (*length > 0 && isspace((unsigned char)key[*length - 1]))
        --*length;
    return key;
}

struct key shared_key_read(const char *file)
{
    const char *variable = getenv(SHARED_KEY_VARIABLE);
    struct text text = {0};
    if (file)
        read_file(file, &text);
    else if (variable)
        text_append(&text, variable, strlen(variable));
    else
        complain(STATUS_REFUSED, HOW_TO_MAKE,
                 "several machines need a shared key, from --key-file or " SHARED_KEY_VARIABLE);

    size_t length = text.length;
    const char *start = trim(text.data, &length);
    if (length < SHORTEST_KEY || text.length > LONGEST_KEY)
        complain(STATUS_REFUSED, HOW_TO_MAKE, "the key in %s is too %s: it needs %d to %d bytes",
                 file ? file : SHARED_KEY_VARIABLE, length < SHORTEST_KEY ? "short" : "long",
                 SHORTEST_KEY, LONGEST_KEY);
    char *hex = to_hex(start, length);
    struct key key = key_from_secret(hex);
    free(hex);
    free(text.data);
    return key;
}

void shared_key_forget(void)
{
    char *value = getenv(SHARED_KEY_VARIABLE);
    if (value) /* /proc/PID/environ would still show it */
        sodium_memzero(value, strlen(value));
    unsetenv(SHARED_KEY_VARIABLE);
}

char *shared_key_make_secret(void)
{
    char secret[SECRET_SIZE];
    if (!text_make_secret(secret))
        complain(STATUS_REFUSED, NULL, "the kernel gives no random numbers for the run's key");
    return must_strdup(secret);
}

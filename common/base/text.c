/* text.c - small string helpers, and a string that grows. */
#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void text_append(struct text *text, const void *bytes, size_t length)
{
    if (!text->data || text->length + length >= text->capacity) {
        text->capacity = (text->length + length) * 3 / 2 + 32;
        text->data = must_resize(text->data, text->capacity, 1);
    }
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *part = must_vformat(format, args);
    va_end(args);
    text_append(text, part, strlen(part));
    free(part);
}

char *text_take(struct text *text)
{
    char *data = text->data ? text->data : must_strdup("");
    *text = (struct text){0};
    return data;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_to_long(const char *text, long min, long max, long *value)
{
    if (!text || !isdigit((unsigned char)text[text[0] == '-']))
        return false;
    char *end;
    errno = 0;
    long number = strtol(text, &end, 10);
    if (errno || *end || number < min || number > max)
        return false;
    *value = number;
    return true;
}

/* The length of the printable UTF-8 character at `s`, or 0. */
static size_t printable_length(const unsigned char *s)
{
    static const unsigned smallest[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    size_t length = 0;
    if (s[0] >= 0xf8)
        length = 0;
    else if (s[0] >= 0xf0)
        length = 4;
    else if (s[0] >= 0xe0)
        length = 3;
    else if (s[0] >= 0xc0)
        length = 2;
    unsigned code = s[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

char *text_make_printable(char *text)
{
    for (char *at = text; *at;) {
        size_t length = printable_length((unsigned char *)at);
        if (length)
            at += length;
        else
            *at++ = '?';
    }
    return text;
}

bool text_make_secret(char secret[SECRET_SIZE])
{
    unsigned char random[SECRET_SIZE / 2];
    if (getentropy(random, sizeof(random)) != 0)
        return false;
    for (size_t i = 0; i < sizeof(random); i++)
        snprintf(secret + 2 * i, 3, "%02x", random[i]);
    return true;
}

const char *text_plural(long count)
{
    return count == 1 ? "" : "s";
}

bool text_read_fd(int fd, size_t limit, struct text *out)
{
    char chunk[16384];
    while (limit > 0) {
        ssize_t got = read(fd, chunk, limit < sizeof(chunk) ? limit : sizeof(chunk));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return got == 0;
        text_append(out, chunk, (size_t)got);
        limit -= (size_t)got;
    }
    return true;
}

char *text_read_file(const char *path, size_t limit)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return NULL;
    struct stat info;
    struct text content = {0};
    bool ok = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) && text_read_fd(fd, limit, &content);
    close(fd);
    if (ok)
        return text_take(&content);
    free(content.data);
    return NULL;
}

bool text_write_fd(int fd, const void *bytes, size_t length)
{
    const char *at = bytes;
    while (length > 0) {
        ssize_t sent = write(fd, at, length);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent <= 0)
            return false;
        at += sent;
        length -= (size_t)sent;
    }
    return true;
}

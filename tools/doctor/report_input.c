/* report_input.c - find reports and logged findings in files and folders. */
#include "tools/doctor/report_input.h"

#include "common/findings/system_log.h"
#include "common/wire/json.h"
#include "tools/doctor/command.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

enum { MOST_BYTES = 256 << 20, OPEN_FOLDERS = 16 };

/* A report's "ranks" are most of it, and nothing in them is counted. So where they are laid out as
 * we write them, they are not even parsed. Text within JSON has no line ends. */
static void drop_ranks(struct text *bytes)
{
    static const char start[] = "\n  \"ranks\": [\n", end[] = "\n  ]";
    char *from = strstr(bytes->data, start), *to = from ? strstr(from, end) : NULL;
    if (!to)
        return;
    from += strlen(start);
    size_t lines = 0;
    for (const char *at = from; (at = memchr(at, '\n', (size_t)(to - at))); at++)
        lines++;
    memset(from, '\n', lines); /* so that an error has the right line */
    memmove(from + lines, to, (size_t)(bytes->data + bytes->length - to) + 1);
    bytes->length -= (size_t)(to - from) - lines;
}

/* In a log, only what follows the mark is ours. Reports may come between its lines. */
static const char *skip_log_text(const char *at, const char *end)
{
    while (at < end && !(*at == '{' && (at[1] == '\n' || text_after(at, SYSTEM_LOG_MARK)))) {
        const char *next = strchrnul(at, '\n');
        const char *mark =
            memmem(at, (size_t)(next - at), SYSTEM_LOG_MARK, strlen(SYSTEM_LOG_MARK));
        at = mark ? mark : next + (next < end);
    }
    return at;
}

static const char *count_document(struct tally *tally, const json_t *document, long owner,
                                  size_t *count)
{
    const char *refusal = NULL;
    size_t entries = json_is_array(document) ? json_array_size(document) : 1;
    for (size_t i = 0; i < entries && !refusal; i++, ++*count)
        refusal = tally_add(tally, json_is_array(document) ? json_array_get(document, i) : document,
                            owner);
    return refusal;
}

/* Returns NULL, or as a new string what stopped the counting. */
static char *count_documents(struct tally *tally, const struct text *bytes, long owner)
{
    const char *at = bytes->data, *end = at + bytes->length, *refusal = NULL;
    bool is_log = strstr(at, SYSTEM_LOG_MARK);
    size_t count = 0, damaged = 0;
    while (!refusal) {
        at += strspn(at, BLANKS);
        if (text_after(at, BYTE_ORDER_MARK)) {
            at += strlen(BYTE_ORDER_MARK);
            continue;
        }
        if (is_log)
            at = skip_log_text(at, end);
        if (at == end && damaged)
            return must_format("%zu of its lines are cut short or damaged", damaged);
        if (at == end)
            return count ? NULL : must_strdup("it holds no report");
        json_error_t error;
        json_t *document = json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &error);
        if (!document && is_log) {
            damaged++;
            at = strchrnul(at, '\n');
            continue;
        }
        if (!document) {
            for (const char *before = bytes->data; before < at; before++)
                error.line += *before == '\n';
            return must_format("not JSON at line %d: %s", error.line, error.text);
        }
        refusal = count_document(tally, document, owner, &count);
        json_decref(document);
        at += error.position;
    }
    return count > 1 ? must_format("entry %zu: %s", count, refusal) : must_strdup(refusal);
}

/* Where all nodes are well, a log has no finding, and a search of it may give nothing at all. */
static bool is_quiet_log(const char *path, const char *text)
{
    const char *first = text + strspn(text, BLANKS);
    struct tm unused;
    if (!*first)
        return !path;
    if (*first == '{' || strstr(text, SYSTEM_LOG_MARK))
        return false;
    return text_after(first, "-- ") /* as journalctl begins its remarks */ ||
           strptime(first, "%b %d %T", &unused) || strptime(first, "%FT%T", &unused) ||
           strstr(text, PACKAGE ": ");
}

static char *count_file(struct tally *tally, const char *path, long owner)
{
    struct text bytes = {0};
    int error = doctor_read_file(path, MOST_BYTES, &bytes);
    char *trouble = NULL;
    if (error) {
        trouble = must_strdup(strerror(error));
    } else if (text_after(bytes.data, "\x1f\x8b")) {
        trouble = must_strdup("it is compressed: use zcat FILE... | ddp-doctor report -");
    } else if (memchr(bytes.data, '\0', bytes.length)) {
        trouble = must_strdup("not UTF-8 text; if it is UTF-16, convert it with iconv");
    } else if (!is_quiet_log(path, bytes.data)) {
        drop_ranks(&bytes);
        trouble = count_documents(tally, &bytes, owner);
    }
    free(bytes.data);
    return trouble;
}

static struct {
    struct tally *tally;
    json_t *errors;
} reading; /* nftw() passes nothing on */

/* Consumes `trouble`, which may be NULL. */
static void note_trouble(const char *path, char *trouble)
{
    if (!trouble)
        return;
    doctor_refuse("%s: %s", path, trouble);
    json_array_append_new(reading.errors, json_pack("{so so}", "file", json_of_text(path),
                                                    "message", json_of_text(trouble)));
    free(trouble);
}

/* All users write to such a folder, so no link is followed, and no pipe is read. A report that is
 * being written has a hidden name. */
static int visit(const char *path, const struct stat *file, int type, struct FTW *place)
{
    if (place->level > 0 && path[place->base] == '.')
        return type == FTW_D ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
    if (type == FTW_DNR || type == FTW_NS)
        note_trouble(path, must_strdup(strerror(EACCES)));
    else if (S_ISREG(file->st_mode))
        note_trouble(path, count_file(reading.tally, path, file->st_uid));
    return FTW_CONTINUE;
}

void report_input_read(struct tally *tally, const char *path, json_t *errors)
{
    struct stat file;
    reading.tally = tally;
    reading.errors = errors;
    if (strcmp(path, "-") == 0) {
        note_trouble(path, count_file(tally, NULL, -1));
    } else if (stat(path, &file) != 0) {
        note_trouble(path, must_strdup(strerror(errno)));
    } else if (S_ISDIR(file.st_mode)) {
        char *folder = realpath(path, NULL); /* it may itself be a link */
        if (!folder || nftw(folder, visit, OPEN_FOLDERS, FTW_PHYS | FTW_ACTIONRETVAL) != 0)
            note_trouble(path, must_strdup(strerror(errno)));
        free(folder);
    } else {
        note_trouble(path, count_file(tally, path, file.st_uid));
    }
}

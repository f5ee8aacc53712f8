/* reply.c - parse the helper's reply, within bounds. */
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/launch/reply.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MEMORY_NODE 1023

/* Whether `text` is a variable's name followed by `end`. */
static bool starts_with_name(const char *text, char end)
{
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return length > 0 && text[length] == end;
}

static bool parse_flag(struct reply *reply, const char *record)
{
    bool *flag = strcmp(record, "joined") == 0    ? &reply->joined
                 : strcmp(record, "planned") == 0 ? &reply->planned
                 : strcmp(record, "failing") == 0 ? &reply->failing
                                                  : NULL;
    if (flag) {
        reply->failing = false;
        *flag = true;
    }
    return flag != NULL;
}

static bool parse_record(struct reply *reply, const char *record)
{
    const char *rest;
    if (!reply->version) {
        if ((rest = text_after(record, "version ")))
            reply->version = text_make_printable(must_format("%.32s", rest));
        return rest != NULL;
    }
    if (strcmp(record, "beat") == 0)
        return reply->beating = true;
    reply->total += strlen(record) + 1;
    if (reply->total > REPLY_MAX_BYTES)
        return false;

    if ((rest = text_after(record, "set ")) && starts_with_name(rest, '=')) {
        strlist_add(&reply->set, rest);
    } else if ((rest = text_after(record, "unset ")) && starts_with_name(rest, '\0')) {
        strlist_add(&reply->unset, rest);
    } else if ((rest = text_after(record, "log "))) {
        if (reply->logs.count < REPLY_MAX_LOGS) {
            strlist_addf(&reply->logs, "%.1000s", rest);
            text_make_printable(reply->logs.items[reply->logs.count - 1]);
        }
    } else if ((rest = text_after(record, "cpus ")) && !reply->cpus) {
        reply->cpus = must_strdup(rest);
    } else if ((rest = text_after(record, "memory "))) {
        reply->has_memory_node = text_to_long(rest, 0, MAX_MEMORY_NODE, &reply->memory_node);
        return reply->has_memory_node;
    } else if ((rest = text_after(record, "exit "))) {
        long *status = &reply->status;
        reply->complete = text_to_long(rest, 0, 255, status) &&
                          (*status == 0 || *status == STATUS_FAULT || *status == STATUS_REFUSED);
        return reply->complete;
    } else {
        return parse_flag(reply, record);
    }
    return true;
}

bool reply_feed(struct reply *reply, const char *bytes, size_t length)
{
    for (size_t i = 0; i < length && !reply->complete; i++) {
        if (reply->record_length == sizeof(reply->record))
            return false;
        reply->record[reply->record_length++] = bytes[i];
        if (bytes[i] == '\0') {
            reply->record_length = 0;
            if (!parse_record(reply, reply->record))
                return false;
        }
    }
    return true;
}

void reply_clear(struct reply *reply)
{
    free(reply->version);
    free(reply->cpus);
    strlist_clear(&reply->set);
    strlist_clear(&reply->unset);
    strlist_clear(&reply->logs);
    memset(reply, 0, sizeof(*reply));
}

/* reply.c - parse the agent's reply, within bounds. */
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
    reply->failing = strcmp(record, "failing") == 0;
    if (strcmp(record, "joined") == 0)
        return reply->joined = true;
    if (strcmp(record, "planned") == 0)
        return reply->planned = true;
    return reply->failing;
}

static bool parse_record(struct reply *reply, const char *record)
{
    const char *rest;
    if (strcmp(record, "beat") == 0)
        return reply->beating = true;
    reply->total += strlen(record) + 1;
    if (reply->total > REPLY_MAX_BYTES)
        return false;

    if ((rest = text_after(record, "set ")) && starts_with_name(rest, '=')) {
        strlist_add(&reply->set, rest);
    } else if ((rest = text_after(record, "unset ")) && starts_with_name(rest, '\0')) {
        strlist_add(&reply->unset, rest);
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
    free(reply->cpus);
    strlist_clear(&reply->set);
    strlist_clear(&reply->unset);
    memset(reply, 0, sizeof(*reply));
}

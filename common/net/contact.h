/* contact.h - what nodes tell each other through PMIx, sealed with the step's key. */
#pragma once

#include "common/net/key.h"

#include <jansson.h>

/* The longest sealed text, in hex digits. */
enum { CONTACT_MAX_TEXT = 12288 };

/* The keys in PMIx. The last is followed by a number. */
#define CONTACT_NAME "ddp.contact"
#define NOTE_NAME "ddp.stranded"
#define NCCL_IDS_NAME "ddp.nccl."

/* A new string of hex digits, or NULL if the content is too large. */
char *contact_seal(const struct key *key, const json_t *content);

/* A new object, or NULL unless `text` was sealed with this key. */
json_t *contact_open(const struct key *key, const char *text);

/* card.h - what nodes tell each other through PMIx, sealed with the step's key. */
#ifndef DDP_NET_CARD_H
#define DDP_NET_CARD_H

#include "net/key.h"

#include <jansson.h>

/* The longest sealed text, in hex digits. */
enum { CARD_MAX_TEXT = 12288 };

/* Rank 0's card: {"addresses":[...], "port", "master_port", "jax_port"}. */
#define CARD_NAME "ddp.card"

/* From a leader that has the card but cannot connect: {"node", "error"}. */
#define NOTE_NAME "ddp.stranded"

/* From rank 0, followed by a number: {"number", "ids"}, the NCCL IDs of one communicator. */
#define NCCL_IDS_NAME "ddp.nccl."

/* A new string of hex digits, or NULL if the content is too large. */
char *card_seal(const struct key *key, const json_t *content);

/* A new object, or NULL unless `text` was sealed with this key. */
json_t *card_open(const struct key *key, const char *text);

#endif

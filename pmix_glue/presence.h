/* presence.h - wait until a node has started this step. */
#ifndef DDP_PMIX_GLUE_PRESENCE_H
#define DDP_PMIX_GLUE_PRESENCE_H

/* Blocks, perhaps for ever. Any thread may call it. */
void presence_await(const char *node);

#endif

/* presence.h - wait until a node has started this step. */
#pragma once

/* Blocks, perhaps for ever. Any thread may call it. */
void presence_await(const char *node);

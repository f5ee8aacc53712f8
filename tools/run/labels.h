/* labels.h - copy the ranks' output to ours, each line after its rank's number.
 *
 * All but labels_create() do nothing on NULL. */
#pragma once

#include <stdbool.h>

struct labels;

/* Makes the pipes. NULL with errno set on failure. */
struct labels *labels_create(long first_rank, long count, long world_size);

/* In a rank: makes its pipes stdout and stderr. */
void labels_attach(const struct labels *labels, long local_id);

/* In the parent, after the last fork: starts copying, on a thread. */
bool labels_start(struct labels *labels);

/* Once the ranks are gone: waits until what they wrote is out, or `cancel` is readable. Returns
 * 0, or the errno value with which some of their stdout was lost. */
int labels_finish(struct labels *labels, int cancel);

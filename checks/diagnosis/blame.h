/* blame.h - decide which nodes, GPUs and links explain a set of link results. */
#pragma once

#include "checks/diagnosis/links.h"

/* Appends one finding per culprit, or one for them all where they are many. A node or GPU is
 * blamed only if its links to two otherwise healthy peers are bad; a lone bad link is reported as
 * a link. `links` holds at most one result for each link and direction, each link_valid().
 * `medians` are what slowness is held against. Pure: `survey->measure` is not called. */
void blame_links(const struct survey *survey, const struct link_results *links,
                 const struct link_medians *medians, struct findings *out);

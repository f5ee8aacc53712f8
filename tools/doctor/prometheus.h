/* prometheus.h - the summary of reports, in the text format of node_exporter's textfile collector.
 */
#pragma once

#include <jansson.h>

/* `summary` is what ddp-doctor report --json prints. */
void prometheus_print(const json_t *summary);

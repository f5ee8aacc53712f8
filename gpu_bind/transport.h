/* transport.h - the transportation problem: move every source's items to sinks at least cost. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct transport {
    size_t source_count;
    size_t sink_count;
    int *supply;   /* by source */
    int *room;     /* by sink; together at least the supply */
    int64_t *cost; /* of one item, at [source * sink_count + sink] */
    int *moved;    /* the answer, laid out as `cost` */
};

/* A problem with all its arrays zeroed, for the caller to fill. */
struct transport transport_create(size_t source_count, size_t sink_count);

/* Fills `moved`, using up `supply` and `room`. Of equal sinks, the first is filled first. */
void transport_solve(struct transport *problem);

void transport_clear(struct transport *problem);

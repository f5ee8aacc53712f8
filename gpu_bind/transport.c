/* transport.c - the transportation problem, by successive shortest paths.
 *
 * Each source in turn sends its items along the cheapest path to a sink with room. A path may enter
 * a full sink and push another source's items out of it, to be sent on elsewhere. What has been
 * moved is thus always moved at the least cost, and so paths have no negative cycles. */
#include "gpu_bind/transport.h"

#include "common/base/alloc.h"

#include <stdbool.h>
#include <stdlib.h>

#define UNREACHED INT64_MAX

struct stop {
    int64_t cost; /* of the cheapest path found to here */
    size_t from;  /* for a sink a source, for a source a sink */
    bool changed; /* paths onward from here have to be tried again */
};

struct paths {
    struct stop *sources;
    struct stop *sinks;
};

struct transport transport_create(size_t source_count, size_t sink_count)
{
    return (struct transport){
        .source_count = source_count,
        .sink_count = sink_count,
        .supply = must_calloc(source_count, sizeof(int)),
        .room = must_calloc(sink_count, sizeof(int)),
        .cost = must_calloc(source_count * sink_count, sizeof(int64_t)),
        .moved = must_calloc(source_count * sink_count, sizeof(int)),
    };
}

void transport_clear(struct transport *problem)
{
    free(problem->supply);
    free(problem->room);
    free(problem->cost);
    free(problem->moved);
    *problem = (struct transport){0};
}

static size_t cell(const struct transport *problem, size_t source, size_t sink)
{
    return source * problem->sink_count + sink;
}

static bool improve(struct stop *stop, int64_t cost, size_t from)
{
    if (cost >= stop->cost)
        return false;
    *stop = (struct stop){.cost = cost, .from = from, .changed = true};
    return true;
}

static void reach_sinks(const struct transport *problem, struct paths *paths)
{
    for (size_t source = 0; source < problem->source_count; source++) {
        struct stop *here = &paths->sources[source];
        for (size_t sink = 0; here->changed && sink < problem->sink_count; sink++)
            improve(&paths->sinks[sink], here->cost + problem->cost[cell(problem, source, sink)],
                    source);
        here->changed = false;
    }
}

/* Pushing an item out of a sink refunds its cost. Returns whether any path got cheaper. */
static bool reach_sources(const struct transport *problem, struct paths *paths)
{
    bool improved = false;
    for (size_t sink = 0; sink < problem->sink_count; sink++) {
        struct stop *here = &paths->sinks[sink];
        /* A path that has found room gains nothing by going on. */
        bool goes_on = here->changed && problem->room[sink] == 0;
        for (size_t source = 0; goes_on && source < problem->source_count; source++) {
            size_t at = cell(problem, source, sink);
            if (problem->moved[at] > 0)
                improved |= improve(&paths->sources[source], here->cost - problem->cost[at], sink);
        }
        here->changed = false;
    }
    return improved;
}

/* Bellman-Ford from `start`. Returns the cheapest sink with room, or sink_count if all are full. */
static size_t find_path(const struct transport *problem, size_t start, struct paths *paths)
{
    for (size_t source = 0; source < problem->source_count; source++)
        paths->sources[source] = (struct stop){.cost = UNREACHED};
    for (size_t sink = 0; sink < problem->sink_count; sink++)
        paths->sinks[sink] = (struct stop){.cost = UNREACHED};
    improve(&paths->sources[start], 0, 0);
    do
        reach_sinks(problem, paths);
    while (reach_sources(problem, paths));

    size_t none = problem->sink_count, best = none;
    for (size_t sink = 0; sink < problem->sink_count; sink++)
        if (problem->room[sink] > 0 &&
            (best == none || paths->sinks[sink].cost < paths->sinks[best].cost))
            best = sink;
    return best;
}

static int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* Moves as many items as the path from `start` to `end` can carry. */
static void use_path(struct transport *problem, size_t start, size_t end, const struct paths *paths)
{
    int amount = smaller(problem->supply[start], problem->room[end]);
    for (size_t source = paths->sinks[end].from; source != start;) {
        size_t sink = paths->sources[source].from;
        amount = smaller(amount, problem->moved[cell(problem, source, sink)]);
        source = paths->sinks[sink].from;
    }

    problem->supply[start] -= amount;
    problem->room[end] -= amount;
    for (size_t sink = end;;) {
        size_t source = paths->sinks[sink].from;
        problem->moved[cell(problem, source, sink)] += amount;
        if (source == start)
            return;
        sink = paths->sources[source].from;
        problem->moved[cell(problem, source, sink)] -= amount;
    }
}

void transport_solve(struct transport *problem)
{
    struct paths paths = {
        .sources = must_calloc(problem->source_count, sizeof(struct stop)),
        .sinks = must_calloc(problem->sink_count, sizeof(struct stop)),
    };
    for (size_t source = 0; source < problem->source_count; source++) {
        while (problem->supply[source] > 0) {
            size_t sink = find_path(problem, source, &paths);
            if (sink == problem->sink_count)
                break;
            use_path(problem, source, sink, &paths);
        }
    }
    free(paths.sources);
    free(paths.sinks);
}

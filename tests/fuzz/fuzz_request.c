/* fuzz_request.c - the request, which tells the agent about its task. */
#include "common/launch/request.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static void check_round_trip(const struct request *request)
{
    static struct request copy;
    struct text once = {0}, twice = {0};
    request_encode(request, &once);
    REQUIRE(request_decode(&copy, once.data, once.length));
    request_encode(&copy, &twice);
    REQUIRE(once.length == twice.length && memcmp(once.data, twice.data, once.length) == 0);
    REQUIRE(fuzz_same_lists(&request->argv, &copy.argv));
    REQUIRE(fuzz_same_lists(&request->env, &copy.env));
    request_clear(&copy);
    free(once.data);
    free(twice.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct request request;
    if (request_decode(&request, (const char *)data, size)) {
        REQUIRE(*request.rendezvous.secret && request.layout.rank >= 0 &&
                request.layout.rank < request.layout.world_size);
        REQUIRE(request.layout.node >= 0 && request.layout.node < request.layout.node_count);
        REQUIRE(request.layout.node_count <= REQUEST_MAX_NODES);
        REQUIRE(request.layout.local_id >= 0 && request.layout.local_id < REQUEST_MAX_LOCAL_TASKS);
        check_round_trip(&request);
    }
    REQUIRE(request.layout.node_name && request.slurm.job && request.slurm.check_cache_path);
    request_clear(&request);
    return 0;
}

/* nccl_group.c - the NCCL stand-in: the calls that can be grouped, and their groups.
 *
 * A call outside a group is a group of one. At a group's end its communicators start together, and
 * its sends and receives are queued together, so that neither waits for the other. */
#include "tests/sim/comm.h"

#include <stdlib.h>

/* nccl.h declares these with (), which in C is no prototype. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

static _Thread_local struct group {
    int depth;
    ncclResult_t error; /* the first of any call in it */
    ncclComm_t **starting;
    size_t starting_count;
    struct operation *operations;
    size_t operation_count;
} group;

static ncclResult_t worse(ncclResult_t first, ncclResult_t second)
{
    return first == ncclSuccess || (first == ncclInProgress && second != ncclSuccess) ? second
                                                                                      : first;
}

static bool go_together(const struct operation *a, const struct operation *b)
{
    return a->kind != OPERATION_ALLREDUCE && b->kind != OPERATION_ALLREDUCE && a->comm == b->comm &&
           a->stream == b->stream;
}

/* Clears the `comm` of each operation as it is queued. */
static ncclResult_t submit_all(struct operation *operations, size_t count)
{
    struct operation *batch = must_calloc(count + 1, sizeof(*batch));
    ncclResult_t result = ncclSuccess;

    for (size_t first = 0; first < count; first++) {
        size_t length = 1;

        if (!operations[first].comm)
            continue;
        batch[0] = operations[first];
        for (size_t i = first + 1; i < count; i++)
            if (go_together(batch, &operations[i])) {
                batch[length++] = operations[i];
                operations[i].comm = NULL;
            }
        result = worse(result, transfer_submit(batch, length));
    }
    free(batch);
    return result;
}

ncclResult_t ncclGroupStart(void)
{
    group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    if (group.depth == 0)
        return log_failure(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
    if (--group.depth > 0)
        return ncclSuccess;
    ncclResult_t result = group.error;

    if (result == ncclSuccess) {
        for (size_t i = 0; i < group.starting_count; i++)
            comm_start(*group.starting[i]);
        for (size_t i = 0; i < group.starting_count; i++)
            result = worse(result, comm_await(group.starting[i]));
    }
    if (result == ncclSuccess)
        result = connect_for(group.operations, group.operation_count);
    if (result == ncclSuccess)
        result = submit_all(group.operations, group.operation_count);
    free(group.starting);
    free(group.operations);
    group = (struct group){0};
    return result;
}

void group_fail(ncclResult_t error)
{
    group.error = worse(group.error, error);
}

ncclResult_t group_add_comm(ncclComm_t *comm)
{
    ncclGroupStart();
    group.starting = must_grow(group.starting, group.starting_count, sizeof(*group.starting));
    group.starting[group.starting_count++] = comm;
    return ncclGroupEnd();
}

static ncclResult_t check_operation(const struct operation *operation, ncclDataType_t type,
                                    ncclRedOp_t reduction)
{
    ncclComm_t comm = operation->comm;

    if (comm_check(comm) != ncclSuccess)
        return ncclInvalidArgument;
    if (comm->state == ncclInProgress)
        return log_failure(ncclInvalidArgument, "Attempt to use communicator before the previous "
                                                "operation returned ncclSuccess");
    if (operation->peer < 0 || operation->peer >= comm->size)
        return log_failure(ncclInvalidArgument, "invalid peer %d (should be in the 0..%d range)",
                           operation->peer, comm->size);
    if ((type != ncclUint32 && type != ncclInt32) || reduction != ncclSum)
        return log_failure(ncclInvalidArgument, "the stand-in only moves and sums 32-bit integers");
    return comm->state;
}

static ncclResult_t add(struct operation operation, size_t count, ncclDataType_t type,
                        ncclRedOp_t reduction)
{
    ncclResult_t result = check_operation(&operation, type, reduction);

    ncclGroupStart();
    operation.bytes = count * sizeof(uint32_t);
    group_fail(result);
    group.operations = must_grow(group.operations, group.operation_count, sizeof(operation));
    group.operations[group.operation_count++] = operation;
    return worse(result, ncclGroupEnd());
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t comm, cudaStream_t stream)
{
    struct operation operation = {.kind = OPERATION_ALLREDUCE,
                                  .comm = comm,
                                  .stream = stream,
                                  .input = (uintptr_t)input,
                                  .output = (uintptr_t)output};

    return add(operation, count, type, reduction);
}

ncclResult_t ncclSend(const void *input, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    struct operation operation = {.kind = OPERATION_SEND,
                                  .comm = comm,
                                  .stream = stream,
                                  .input = (uintptr_t)input,
                                  .peer = peer};

    return add(operation, count, type, ncclSum);
}

ncclResult_t ncclRecv(void *output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    struct operation operation = {.kind = OPERATION_RECEIVE,
                                  .comm = comm,
                                  .stream = stream,
                                  .output = (uintptr_t)output,
                                  .peer = peer};

    return add(operation, count, type, ncclSum);
}

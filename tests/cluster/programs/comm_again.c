/* comm_again.c - two communicators from ddp_nccl.h, and then one of each pair of ranks, whose ID
 * travels over the first. It prints how many ranks each has. */
#include <stdio.h>

#include <cuda.h>
#include <ddp_nccl.h>

static void check(int result)
{
    if (result != 0)
        exit(EXIT_FAILURE);
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

/* Of ints, in place. */
static void sum(void *values, size_t bytes, ncclComm_t comm)
{
    CUdeviceptr memory;
    check(cuMemAlloc(&memory, bytes));
    check(cuMemcpyHtoD(memory, values, bytes));
    check(ncclAllReduce((void *)memory, (void *)memory, bytes / sizeof(int), ncclInt32, ncclSum,
                        comm, NULL));
    check(cuCtxSynchronize());
    check(cuMemcpyDtoH(values, memory, bytes));
}

int main(void)
{
    CUcontext context;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, number_in("LOCAL_RANK")));
    check(cuCtxSetCurrent(context));

    int rank = number_in("RANK"), counts[3] = {1, 1, 1};
    ncclComm_t comms[3];
    ncclUniqueId ids[2];
    check(ddp_nccl_comm_init(&comms[0]));
    check(ddp_nccl_comm_init(&comms[1]));
    memset(ids, 0, sizeof(ids));
    if (rank < 2)
        check(ncclGetUniqueId(&ids[rank]));
    sum(ids, sizeof(ids), comms[0]);
    check(ncclCommInitRank(&comms[2], 2, ids[rank % 2], rank / 2));
    for (int i = 0; i < 3; i++)
        sum(&counts[i], sizeof(int), comms[i]);
    printf("%d %d %d\n", counts[0], counts[1], counts[2]);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

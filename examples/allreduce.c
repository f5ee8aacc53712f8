/* allreduce.c - sum a number over all ranks with NCCL, and without MPI.
 *
 *     cc allreduce.c -o allreduce -lnccl -lcuda
 *     srun --ddp=on -N2 --ntasks-per-node=2 --gpus-per-node=2 ./allreduce
 */
#include <cuda.h>
#include <ddp_nccl.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check((int)(call), #call)

static void check(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "%s failed with error %d\n", call, result);
    exit(EXIT_FAILURE);
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

int main(void)
{
    CUdevice gpu;
    CUcontext context;
    CUstream stream;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&gpu, number_in("LOCAL_RANK")));
    CHECK(cuDevicePrimaryCtxRetain(&context, gpu));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

    ncclComm_t comm;
    CHECK(ddp_nccl_comm_init(&comm));

    CUdeviceptr memory;
    int value = number_in("RANK") + 1;
    CHECK(cuMemAlloc(&memory, sizeof(value)));
    CHECK(cuMemcpyHtoD(memory, &value, sizeof(value)));
    CHECK(cuCtxSynchronize());
    CHECK(ncclAllReduce((void *)memory, (void *)memory, 1, ncclInt32, ncclSum, comm, stream));
    CHECK(cuStreamSynchronize(stream));
    CHECK(cuMemcpyDtoH(&value, memory, sizeof(value)));
    printf("rank %d has the sum %d\n", number_in("RANK"), value);
    CHECK(ncclCommDestroy(comm));
    return EXIT_SUCCESS;
}

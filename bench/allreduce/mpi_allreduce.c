/* mpi_allreduce.c - the baseline for the host all-reduce: MPI_Allreduce of 32-bit integers.
 *
 *     mpicc -O2 -o mpi_allreduce mpi_allreduce.c
 *     OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self srun --mpi=pmix -N4 ./mpi_allreduce [MIB [REPEATS]]
 *
 * Prints "busbw_gbps N": the median bus bandwidth in GB/s, as nccl-tests defines it. Connecting,
 * filling and verifying lie outside the timed part, which favours the baseline. */
#include <mpi.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_MIB = 1024, MOST_REPEATS = 100, WORDS_PER_MIB = (1 << 20) / sizeof(uint32_t) };

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "mpi_allreduce: %s\n", reason);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static int count_argument(const char *text, long most)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        give_up("usage: mpi_allreduce [MIB, 1 to 1024 [REPEATS, 1 to 100]]");
    return (int)value;
}

static int compare_seconds(const void *left, const void *right)
{
    double one = *(const double *)left, other = *(const double *)right;
    return (one > other) - (one < other);
}

/* Returns the time of the slowest rank. */
static double time_allreduce(uint32_t *words, int count, uint32_t rank, uint32_t ranks)
{
    for (int i = 0; i < count; i++)
        words[i] = (uint32_t)i + rank;
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, words, count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - started;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    for (int i = 0; i < count; i++)
        if (words[i] != (uint32_t)i * ranks + ranks * (ranks - 1) / 2)
            give_up("a sum is wrong");
    return seconds;
}

int main(int argc, char **argv)
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int count = (argc > 1 ? count_argument(argv[1], MOST_MIB) : 64) * WORDS_PER_MIB;
    int repeats = argc > 2 ? count_argument(argv[2], MOST_REPEATS) : 5;
    if (ranks < 2)
        give_up("needs two ranks or more");
    uint32_t *words = calloc((size_t)count, sizeof(*words));
    if (!words)
        give_up("out of memory");

    double seconds[MOST_REPEATS];
    time_allreduce(words, count, (uint32_t)rank, (uint32_t)ranks); /* opens the connections */
    for (int i = 0; i < repeats; i++)
        seconds[i] = time_allreduce(words, count, (uint32_t)rank, (uint32_t)ranks);
    qsort(seconds, (size_t)repeats, sizeof(*seconds), compare_seconds);

    double bytes = (double)count * sizeof(*words);
    if (rank == 0)
        printf("busbw_gbps %.4f\n", bytes / seconds[repeats / 2] * 2 * (ranks - 1) / ranks / 1e9);
    free(words);
    MPI_Finalize();
    return 0;
}

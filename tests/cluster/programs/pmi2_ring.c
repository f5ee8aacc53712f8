/* pmi2_ring.c - an ordinary PMI-2 program: each rank prints what the next one has published. */
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    int spawned, size, rank, application, length;
    char key[32], value[32];
    if (PMI2_Init(&spawned, &size, &rank, &application) != PMI2_SUCCESS)
        return EXIT_FAILURE;
    snprintf(key, sizeof(key), "word-%d", rank);
    snprintf(value, sizeof(value), "from-%d", rank);
    if (PMI2_KVS_Put(key, value) != PMI2_SUCCESS || PMI2_KVS_Fence() != PMI2_SUCCESS)
        return EXIT_FAILURE;
    snprintf(key, sizeof(key), "word-%d", (rank + 1) % size);
    if (PMI2_KVS_Get(NULL, PMI2_ID_NULL, key, value, sizeof(value), &length) != PMI2_SUCCESS)
        return EXIT_FAILURE;
    printf("%d %s\n", rank, value);
    return PMI2_Finalize();
}

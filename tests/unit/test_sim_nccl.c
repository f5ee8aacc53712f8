/* test_sim_nccl.c - the NCCL stand-in moves data, refuses and waits as NCCL does; over loopback. */
#include "tests/unit/test_sim_cases.h"

#include <nccl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEED 11
enum { RANKS = 3 };

static struct gpu gpus[RANKS];
static ncclComm_t comms[RANKS];

static ncclUniqueId new_id(void)
{
    ncclUniqueId id;

    OK(ncclGetUniqueId(&id));
    return id;
}

static void open_rank(int rank, int ordinal)
{
    gpus[rank] = gpu_open(ordinal);
    gpu_fill(&gpus[rank], gpus[rank].input, pattern_of(SEED, rank, 1));
}

static void join_all(ncclUniqueId id)
{
    OK(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++) {
        open_rank(rank, rank);
        OK(ncclCommInitRank(&comms[rank], RANKS, id, rank));
    }
    OK(ncclGroupEnd());
}

static void *pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static ncclResult_t allreduce(int rank)
{
    return ncclAllReduce(pointer(gpus[rank].input), pointer(gpus[rank].output), WORDS, ncclUint32,
                         ncclSum, comms[rank], gpus[rank].stream);
}

static void assert_sums(int size, uint64_t wrong)
{
    OK(ncclGroupStart());
    for (int rank = 0; rank < size; rank++)
        OK(allreduce(rank));
    OK(ncclGroupEnd());
    for (int rank = 0; rank < size; rank++)
        assert_int_equal(gpu_mismatches(&gpus[rank], gpus[rank].output, pattern_of(SEED, 0, size)),
                         wrong);
}

/* Waits until the communicator's state is another than `from`. */
static ncclResult_t next_state(ncclComm_t comm, ncclResult_t from)
{
    ncclResult_t state = from;

    while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == from)
        usleep(1000);
    return state;
}

static void sums_over_several_gpus_of_one_process(void)
{
    join_all(new_id());
    assert_sums(RANKS, 0);
    for (int rank = 0; rank < RANKS; rank++) {
        OK(ncclCommFinalize(comms[rank]));
        OK(ncclCommDestroy(comms[rank]));
    }
    assert_int_equal(allreduce(0), ncclInvalidArgument);
}

static void one_flipped_bit_reaches_every_rank(void)
{
    join_all(new_id());
    assert_sums(RANKS, 1);
}

static void assert_passed_round(int corrupt_sender)
{
    join_all(new_id());
    OK(ncclGroupStart());
    for (int rank = 0; rank < RANKS; rank++) {
        OK(ncclRecv(pointer(gpus[rank].output), WORDS, ncclUint32, (rank + 1) % RANKS, comms[rank],
                    gpus[rank].stream));
        OK(ncclSend(pointer(gpus[rank].input), WORDS, ncclUint32, (rank + RANKS - 1) % RANKS,
                    comms[rank], gpus[rank].stream));
    }
    OK(ncclGroupEnd());
    for (int rank = 0; rank < RANKS; rank++) {
        int sender = (rank + 1) % RANKS;

        assert_int_equal(
            gpu_mismatches(&gpus[rank], gpus[rank].output, pattern_of(SEED, sender, 1)),
            sender == corrupt_sender);
    }
}

static void sends_and_receives_in_one_group(void)
{
    assert_passed_round(-1);
}

static void corrupts_only_what_gpu_1_sends(void)
{
    assert_passed_round(1);
}

static void starts_without_blocking_from_several_ids(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId ids[] = {new_id(), new_id()};

    config.blocking = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        if (rank > 0)
            assert_int_equal(allreduce(0), ncclInvalidArgument);
        open_rank(rank, rank);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 23, 0)
        assert_int_equal(ncclCommInitRankScalable(&comms[rank], RANKS, rank, 2, ids, &config),
                         ncclInProgress);
#else
        assert_int_equal(ncclCommInitRankConfig(&comms[rank], RANKS, *ids, rank, &config),
                         ncclInProgress);
#endif
    }
    for (int rank = 0; rank < RANKS; rank++)
        OK(next_state(comms[rank], ncclInProgress));
    assert_sums(RANKS, 0);
}

static void refuses_a_used_id(void)
{
    ncclUniqueId id = new_id();

    join_all(id);
    setenv("NCCL_SOCKET_RETRY_CNT", "1", 1);
    assert_int_equal(ncclCommInitRank(&comms[0], 1, id, 0), ncclRemoteError);
    assert_null(comms[0]);
}

static void an_id_dies_with_its_maker(void)
{
    ncclUniqueId id;
    int ends[2];

    OK(pipe(ends));
    pid_t maker = fork();

    if (maker == 0) {
        id = new_id();
        _exit(write(ends[1], &id, sizeof(id)) != sizeof(id));
    }
    close(ends[1]);
    assert_int_equal(read(ends[0], &id, sizeof(id)), sizeof(id));
    assert_int_equal(waitpid(maker, NULL, 0), maker);
    setenv("NCCL_SOCKET_RETRY_CNT", "1", 1);
    assert_int_equal(ncclCommInitRank(&comms[0], 1, id, 0), ncclRemoteError);
    assert_non_null(strstr(ncclGetLastError(NULL), "exceeded error retry count after 2 attempts"));
}

static void refuses_two_ranks_on_one_gpu(void)
{
    ncclUniqueId id = new_id();

    gpu_open(0);
    OK(ncclGroupStart());
    OK(ncclCommInitRank(&comms[0], 2, id, 0));
    OK(ncclCommInitRank(&comms[1], 2, id, 1));
    assert_int_equal(ncclGroupEnd(), ncclInvalidUsage);
    assert_non_null(strstr(ncclGetLastError(NULL), "Duplicate GPU"));
}

/* Forks; both processes get the same ID, and the second one other faults. */
static pid_t fork_with_id(ncclUniqueId *id, const char *second_faults)
{
    int ends[2];

    OK(pipe(ends));
    pid_t second = fork();

    if (second == 0) {
        setenv("DDP_SIM_FAULTS", second_faults, 1);
        close(ends[1]);
        assert_int_equal(read(ends[0], id, sizeof(*id)), sizeof(*id));
    } else {
        *id = new_id();
        assert_int_equal(write(ends[1], id, sizeof(*id)), sizeof(*id));
    }
    return second;
}

static void refuses_a_rank_of_another_version(void)
{
    ncclUniqueId id;
    pid_t second = fork_with_id(&id, "nccl_version=2.21.5");
    int rank = second == 0;

    open_rank(rank, rank);
    ncclResult_t result = ncclCommInitRank(&comms[rank], 2, id, rank);

    if (rank == 1)
        return;
    assert_int_equal(result, ncclInvalidUsage);
    assert_non_null(strstr(ncclGetLastError(NULL), "Mismatched NCCL version"));
    assert_int_equal(waitpid(second, NULL, 0), second);
}

/* Two processes on GPU 0, as if on two hosts; the second leaves after one all-reduce. */
static void host_ids_allow_one_gpu_and_a_lost_host_is_an_error(void)
{
    ncclUniqueId id;
    pid_t second = fork_with_id(&id, "");
    int rank = second == 0, status;

    setenv("NCCL_HOSTID", rank ? "second" : "first", 1);
    open_rank(rank, 0);
    OK(ncclCommInitRank(&comms[rank], 2, id, rank));
    OK(allreduce(rank));
    assert_int_equal(gpu_mismatches(&gpus[rank], gpus[rank].output, pattern_of(SEED, 0, 2)), 0);
    if (rank == 1)
        return;
    assert_int_equal(waitpid(second, &status, 0), second);
    assert_int_equal(status, 0);

    OK(allreduce(0));
    assert_int_equal(next_state(comms[0], ncclSuccess), ncclRemoteError);
    assert_int_equal(cuStreamQuery(gpus[0].stream), CUDA_ERROR_NOT_READY);
    OK(ncclCommAbort(comms[0]));
    OK(cuStreamSynchronize(gpus[0].stream));
}

static void init_waits_for_a_missing_rank(void)
{
    ncclUniqueId id = new_id();

    expect_hang();
    ncclCommInitRank(&comms[0], 2, id, 0);
}

static void abort_ends_a_waiting_init(void)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;

    config.blocking = 0;
    assert_int_equal(ncclCommInitRankConfig(&comms[0], 2, new_id(), 0, &config), ncclInProgress);
    OK(ncclCommAbort(comms[0]));
}

static void a_collective_waits_for_a_missing_rank(void)
{
    join_all(new_id());
    assert_sums(RANKS, 0);
    OK(allreduce(1));
    OK(allreduce(2));
    expect_hang();
    cuStreamSynchronize(gpus[2].stream);
}

static void a_first_send_waits_for_its_receive(void)
{
    join_all(new_id());
    expect_hang();
    ncclSend(pointer(gpus[2].input), 1, ncclUint32, 0, comms[2], gpus[2].stream);
}

static void a_first_collective_waits_inside_its_call(void)
{
    join_all(new_id());
    expect_hang();
    allreduce(1);
}

static void needs_nvml_for_every_gpu(void)
{
    gpu_open(0);
    assert_int_equal(ncclCommInitRank(&comms[0], 1, new_id(), 0), ncclSystemError);
    assert_non_null(strstr(ncclGetLastError(NULL), "nvml"));
}

static void refuses_bad_arguments(void)
{
    assert_int_equal(ncclGroupEnd(), ncclInvalidUsage);
    assert_int_equal(ncclCommInitRank(&comms[0], 2, new_id(), 2), ncclInvalidArgument);
    assert_int_equal(ncclCommInitRankConfig(&comms[0], 1, new_id(), 0, &(ncclConfig_t){0}),
                     ncclInvalidArgument);
    assert_passed_round(-1);
    assert_int_equal(ncclSend(pointer(gpus[0].input), 1, ncclUint32, RANKS, comms[0], NULL),
                     ncclInvalidArgument);
    assert_int_equal(ncclSend(pointer(gpus[0].input), 1, ncclUint32, 2, comms[0], gpus[1].stream),
                     ncclUnhandledCudaError);
    OK(ncclRecv(pointer(gpus[2].result), WORDS, ncclUint32, 0, comms[2], gpus[2].stream));
    assert_int_equal(cuStreamSynchronize(gpus[2].stream), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static void refuses_an_interface_that_is_not_there(void)
{
    ncclUniqueId id;

    setenv("NCCL_SOCKET_IFNAME", "=l", 1);
    assert_int_equal(ncclGetUniqueId(&id), ncclInvalidUsage);
}

static void reports_its_network_and_version(void)
{
    int version;

    setenv("NCCL_DEBUG", "INFO", 1);
    capture("NCCL_DEBUG_FILE");
    join_all(new_id());
    assert_true(captured("NCCL_DEBUG_FILE", "NCCL INFO NET/IB : Using [0]lo:127.0.0.1<"));
    assert_true(captured("NCCL_DEBUG_FILE", "NCCL INFO Using network IB\n"));
    OK(ncclGetVersion(&version));
    assert_int_equal(version, 21903);
}

static void init_fails_with_the_given_text(void)
{
    assert_int_equal(ncclCommInitRank(&comms[0], 1, new_id(), 0), ncclSystemError);
    assert_string_equal(ncclGetLastError(NULL), "ibv_reg_mr failed");
}

static void a_collective_fails_with_the_given_text(void)
{
    open_rank(0, 0);
    OK(ncclCommInitRank(&comms[0], 1, new_id(), 0));
    OK(allreduce(0));
    assert_int_equal(next_state(comms[0], ncclSuccess), ncclSystemError);
    assert_string_equal(ncclGetLastError(NULL), "NET/IB : error 12");
}

static void crashes(void)
{
    join_all(new_id());
    assert_sums(RANKS, 0);
    ncclCommAbort(comms[1]);
}

static void hangs(void)
{
    expect_hang();
    crashes();
}

int main(void)
{
    static const struct sim_case cases[] = {
        CASE(sums_over_several_gpus_of_one_process, "", 0),
        CASE(one_flipped_bit_reaches_every_rank, "flip_nccl@*:1", 0),
        CASE(sends_and_receives_in_one_group, "", 0),
        CASE(corrupts_only_what_gpu_1_sends, "flip_nccl@*:1", 0),
        CASE(starts_without_blocking_from_several_ids, "", 0),
        CASE(refuses_a_used_id, "", 0),
        CASE(an_id_dies_with_its_maker, "", 0),
        CASE(refuses_two_ranks_on_one_gpu, "", 0),
        CASE(refuses_a_rank_of_another_version, "nccl_version=2.23.4", 0),
        CASE(host_ids_allow_one_gpu_and_a_lost_host_is_an_error, "", 0),
        CASE(init_waits_for_a_missing_rank, "", HANGS),
        CASE(abort_ends_a_waiting_init, "", 0),
        CASE(a_collective_waits_for_a_missing_rank, "", HANGS),
        CASE(a_first_send_waits_for_its_receive, "", HANGS),
        CASE(a_first_collective_waits_inside_its_call, "", HANGS),
        CASE(needs_nvml_for_every_gpu, "no_nvml", 0),
        CASE(needs_nvml_for_every_gpu, "lost@*:3", 0),
        CASE(refuses_bad_arguments, "", 0),
        CASE(refuses_an_interface_that_is_not_there, "", 0),
        CASE(reports_its_network_and_version, "network=IB,nccl_version=2.19.3", 0),
        CASE(init_fails_with_the_given_text, "nccl_init_error=ibv_reg_mr failed", 0),
        CASE(a_collective_fails_with_the_given_text, "nccl_error=NET/IB : error 12", 0),
        CASE(crashes, "crash_nccl_init@*:1", SIGSEGV),
        CASE(crashes, "crash_collective@*:1", SIGSEGV),
        CASE(crashes, "crash_abort@*:1", SIGSEGV),
        CASE(hangs, "hang_nccl_init@*:1", HANGS),
        CASE(hangs, "hang_collective@*:1", HANGS),
        CASE(hangs, "hang_abort@*:1", HANGS),
    };

    return run_sim_cases("NCCL stand-in", cases, COUNT_OF(cases));
}

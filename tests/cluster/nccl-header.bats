#!/usr/bin/env bats
# The installed ddp_nccl.h, in programs that are linked with NCCL in the ordinary way.
#
# shellcheck disable=SC2016,SC2154 # The tasks' shells expand them; bats's "run" sets stderr.

load steps

# compile NAME COMPILER FLAG... SOURCE
compile() {
    local includes
    read -ra includes < <(sed -n 's/^CUDA_CPPFLAGS = //p' "$DDP_BUILD/Makefile")
    "${@:2}" -Wall -Wextra -Werror -I"$DDP_PREFIX/include" "${includes[@]}" -o "$CLUSTER_HOME/$1" \
        -L"$DDP_SIM_LIB" -l:libnccl.so.2 -l:libcuda.so.1
    chmod 755 "$CLUSTER_HOME/$1"
}

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 2
    compile allreduce cc -std=c11 -pedantic "$DDP_SOURCE/examples/allreduce.c"
    compile again c++ -x c++ "$DDP_SOURCE/tests/cluster/programs/comm_again.c"
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

STEP=(srun -Q --ddp=on --ddp-check=off -N2 --ntasks-per-node=2 --gres=gpu:2)

@test "the example sums over two nodes, and under ddp-run" {
    launch "$STAND_INS" "${STEP[@]}" ./allreduce
    assert_lines 'rank '{0..3}' has the sum 10'
    run on_host n1 env "$STAND_INS" ddp-run -n 2 --check=off ./allreduce
    assert_matches "$output" '^rank 1 has the sum 3$'
}

@test "on NVIDIA's own libnccl too; it can be called again, and a later subgroup works" {
    [[ -e $DDP_SIM_LIB-real/nvidia-nccl.so ]] || skip "the real NCCL runs without a GPU only on x86-64"
    launch LD_LIBRARY_PATH=/mnt/sim-real NCCL_DEBUG=VERSION "${STEP[@]}" ./allreduce
    assert_count "$output" 'has the sum 10$' 4
    assert_contains "$output" 'NCCL version 2.'
    launch LD_LIBRARY_PATH=/mnt/sim-real "${STEP[@]}" ./again
    assert_lines '4 4 2' '4 4 2' '4 4 2' '4 4 2'
}

@test "it says so where there are no ranks, or one never comes" {
    launch "$STAND_INS" srun -Q -N1 --gres=gpu:1 ./allreduce
    assert_failed
    assert_contains "$stderr" 'ddp: error: this process is no rank'
    for absent in 0 2; do
        launch "$STAND_INS" "${STEP[@]}" --ddp-timeout=arrival:8 \
            sh -c '[ $RANK = $0 ] || exec ./allreduce' "$absent"
        assert_failed
        assert_count "$stderr" "^ddp: error: rank $absent has not called ddp_nccl_comm_init\(\) within 8 s" 3
    done
}

@test "CuPy is told of rank 0's host and a port of its own, unless the user has chosen" {
    launch srun -Q --ddp=on -N2 sh -c \
        'test "$CUPYX_DISTRIBUTED_PORT" -ne "$MASTER_PORT" && echo "$CUPYX_DISTRIBUTED_HOST"'
    assert_lines n1 n1
    launch CUPYX_DISTRIBUTED_PORT=13333 srun -Q --ddp=on -N2 "$SHOW" CUPYX_DISTRIBUTED_PORT
    assert_lines 13333 13333
}

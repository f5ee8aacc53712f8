#!/usr/bin/env bats
# Mistakes with the real launchers and libraries: the cure in each message is followed.
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# refuse_then_cure WORDS LAUNCHER... - the launcher is refused for WORDS. With the flags that the
# messages give, it forms a world of two.
refuse_then_cure() {
    local program=(--no_python printenv WORLD_SIZE)
    run --separate-stderr on_cluster srun --ddp=on -N2 "${@:2}" "${program[@]}"
    assert_status 78
    assert_contains "$stderr" "is told $1,"
    local flags
    flags=$(grep -oP 'tell it \K--[^,]+' <<<"$stderr" | xargs)
    run --separate-stderr on_cluster srun --ddp=on -N2 bash -c "${*:2} $flags ${program[*]}"
    assert_status 0
    assert_equal "$output" $'2\n2'
    assert_only_ok "$stderr"
}

@test "torchrun with one node rank for all, and no master" {
    refuse_then_cure '--node_rank 0' torchrun --nnodes 2 --node_rank 0
}

@test "torchrun with a rendezvous on localhost" {
    refuse_then_cure --rdzv_endpoint=localhost:29400 \
        torchrun --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=localhost:29400
}

@test "accelerate launch with one machine rank for all, and localhost" {
    refuse_then_cure '--machine_rank 0' accelerate launch --multi_gpu --num_machines 2 \
        --num_processes 2 --machine_rank 0 --main_process_ip localhost
}

@test "a bare torchrun inside bash -c forms one world" {
    run --separate-stderr on_cluster srun --ddp=on -N2 \
        bash -c 'cd /tmp && torchrun --no-python printenv WORLD_SIZE'
    assert_status 0
    assert_equal "$output" $'2\n2'
    assert_only_ok "$stderr"
}

@test "a proxy is named while JAX waits, and with the cure JAX forms one world" {
    proxy=http_proxy=http://n2:9
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" env "$proxy" srun --ddp=on -N2 python train_jax.py
    wait_for "$DDP_TIMEOUT" grep -q '^ddp: .*no_grpc_proxy' "$BATS_TEST_TMPDIR/log"
    assert_matches "$(<"$BATS_TEST_TMPDIR/log")" '^ddp: warning: http_proxy is set'
    reset_cluster
    run --separate-stderr on_cluster env "$proxy" no_grpc_proxy=n1 srun --ddp=on -N2 python train_jax.py
    assert_status 0
    assert_world "$output" n1 n2
    assert_only_ok "$stderr"
}

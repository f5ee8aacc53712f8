#!/usr/bin/env bats
# The frameworks on clusters whose names or interfaces would mislead them.
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load examples

teardown() { stop_cluster; }

# assert_trains CMD... - on two nodes, with nothing from us but "ok".
assert_trains() {
    run --separate-stderr on_cluster srun --ddp=on -N2 "$@"
    assert_status 0
    assert_world "$output" n1 n2
    assert_only_ok "$stderr"
}

assert_master_is_numeric() {
    run --separate-stderr on_cluster srun --ddp=on -N2 printenv MASTER_ADDR
    assert_equal "$(sort -u <<<"$output")" "$(cluster addr n1)"
}

# initialize() returns once all ranks have met. JAX's CPU collectives would go no
# further: they need the node's own name, and take no setting in its place.
assert_jax_meets() {
    run --separate-stderr on_cluster srun --ddp=on -N2 python -c \
        'import jax; jax.distributed.initialize(); print(jax.distributed.is_initialized())'
    assert_status 0
    assert_count "$output" True 2
}

@test "PyTorch trains where each node's own name is 127.0.1.1" {
    start_with_examples --hosts loopback
    assert_trains python train.py
}

# bats test_tags=long
@test "PyTorch and torchrun train, and JAX meets, where no name resolves" {
    start_with_examples --hosts none
    assert_master_is_numeric
    assert_trains python train.py
    assert_trains torchrun train.py
    assert_jax_meets
}

# bats test_tags=long
@test "so they do with only IPv6 addresses" {
    start_with_examples --hosts none --ipv6-only
    assert_master_is_numeric
    assert_trains python train.py
    assert_trains torchrun train.py
    assert_jax_meets
}

# bats test_tags=long
@test "PyTorch and torchrun train past a bridge that has the same address on every node" {
    start_with_examples --hosts none --decoy-bridge
    assert_master_is_numeric
    assert_trains python train.py
    assert_trains torchrun train.py
}

#!/usr/bin/env bats
# The examples for PyTorch, Lightning and JAX under ddp-run, in each of its settings.
# shellcheck disable=SC2154 # "run" sets stderr.

load ../tools/run_helpers

setup_file() {
    require_frameworks
    start_cluster --nodes 2 --gpus 2
    make_key ddp.key
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# assert_world TEXT HOST... - rank by rank on those hosts, and all with the same weights.
assert_world() {
    local reports host rank=0
    reports=$(grep '^rank ' <<<"$1") || fail "no rank reported in: $1" "$stderr"
    for host in "${@:2}"; do
        assert_count "$reports" "^rank $((rank++)) of $(($# - 1)) on $host: " 1
    done
    assert_count "$reports" . "$rank"
    assert_count "$(cut -d: -f2 <<<"$reports" | sort -u)" weights 1
}

on_one_machine() {
    run --separate-stderr on_host n1 ddp-run -n 2 python "/mnt/src/examples/$1"
    assert_status 0
    assert_world "$output" n1 n1
}

on_two_machines() {
    local i both=
    for i in 0 1; do
        start_on "n$((i + 1))" ddp-run -n 2 --nodes=2 --node-rank="$i" --master=n1 \
            --key-file=ddp.key python "/mnt/src/examples/$1"
    done
    for i in 1 2; do
        await "n$i"
        assert_status 0
        both+=$output$'\n'
    done
    assert_world "$both" n1 n1 n2 n2
}

in_a_step() {
    run --separate-stderr on_cluster "${SIM[@]}" srun --ddp=on -N2 --gpus-per-node=2 -c2 \
        ddp-run python "/mnt/src/examples/$1"
    assert_status 0
    assert_count "$stderr" '^ddp: ok' 1
    assert_world "$output" n1 n1 n2 n2
}

in_a_batch_script() {
    run_batch --ddp=on -w n1 --gres=gpu:2 -c2 \
        --wrap "${SIM[*]} ddp-run python /mnt/src/examples/$1"
    assert_status 0
    assert_count "$stderr" '^ddp: ok' 1
    assert_world "$output" n1 n1
}

# bats test_tags=long
@test "PyTorch on one machine" { on_one_machine train.py; }
@test "PyTorch on two machines" { on_two_machines train.py; }
# bats test_tags=long
@test "PyTorch in a step" { in_a_step train.py; }

# bats test_tags=long
@test "Lightning on one machine" { on_one_machine train_lightning.py; }
# bats test_tags=long
@test "Lightning on two machines" { on_two_machines train_lightning.py; }
# bats test_tags=long
@test "Lightning in a step" { in_a_step train_lightning.py; }
# bats test_tags=long
@test "Lightning in a batch script" { in_a_batch_script train_lightning.py; }

# bats test_tags=long
@test "JAX on one machine" { on_one_machine train_jax.py; }
# bats test_tags=long
@test "JAX on two machines" { on_two_machines train_jax.py; }
@test "JAX in a step" { in_a_step train_jax.py; }
# bats test_tags=long
@test "JAX in a batch script" { in_a_batch_script train_jax.py; }

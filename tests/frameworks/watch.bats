#!/usr/bin/env bats
# The watcher with real PyTorch ranks, and what takes it two minutes to find.
# shellcheck disable=SC2016 # The tasks expand these.

load ../cluster/watch

export DDP_TIMEOUT=${DDP_TIMEOUT:-300}

setup_file() {
    require_frameworks
    start_cluster --nodes 3 --gpus 6
    write_idler
    write_script train.py <<'EOF'
"""Reduces until it finds an order in STEP.RANK.do, which is Python."""
import os, pathlib, sys, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
me = pathlib.Path(f"{sys.argv[1]}.{dist.get_rank()}")
order = pathlib.Path(f"{me}.do")
dist.barrier()
me.write_text(str(os.getpid()))
while not order.exists():
    dist.all_reduce(torch.ones(1))
    time.sleep(0.2)
exec(order.read_text())
EOF
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# train STEP NODES
train() {
    begin "$1" srun -Q -J "$1" --ddp=on --ddp-report="$1.json" -N "$2" python train.py "$1"
    for ((rank = 0; rank < $2; rank++)); do
        wait_for 300 test -s "$CLUSTER_HOME/$1.$rank" || fail "$(said "$1")" || return
    done
}

@test "the rank with the exception is named, and not those that it takes with it" {
    train raised 2
    order raised 1 'raise ValueError("bad batch")'
    conclude raised
    assert_status 1
    assert_count "$output" 'Traceback' 2
    assert_count "$output" 'failed first' 1
    assert_contains "$output" 'rank 1 on n2 failed first: it exited with status 1'
    assert_outcome raised '[.status, .first_failure.rank, .first_failure.node]' '[1,1,"n2"]'
}

# bats test_tags=long
@test "a killed rank is named, and its signal is the status" {
    train killed 3
    signal_rank KILL killed 2
    conclude killed
    assert_status 137
    assert_contains "$output" 'rank 2 on n3 failed first: it was ended by signal 9'
}

# bats test_tags=long
@test "a last save of 30 s survives another rank's abort" {
    train saving 2
    order saving 0 'print("saving", flush=True); time.sleep(30); print("saved", flush=True); os._exit(0)'
    await_words saving saving
    signal_rank ABRT saving 1
    conclude saving
    assert_status 134
    assert_count "$output" '^saved$' 1
    assert_contains "$output" 'rank 1 on n2 failed first: it was ended by signal 6'
}

# bats test_tags=long
@test "a stopped rank and a dead node are named, and a long checkpoint on a loaded machine is not" {
    train checkpoint 2
    order checkpoint 0 'while True: pathlib.Path("saved.pt").write_bytes(bytes(1 << 20)); time.sleep(0.5)'
    train stopped 2
    train dead 3
    begin load sh -c 'for i in 1 2 3 4; do timeout 35 sh -c "while :; do :; done" & done; wait'
    signal_rank STOP stopped 0
    cluster fault power-off n3
    await_words stopped 'rank 0 on n1 has been stopped for 30 s'
    await_words dead 'n3 has been silent for 30 s'
    assert_equal "$(remarks "$(said checkpoint)")" ''
}

# bats test_tags=long
@test "after two minutes: wasted GPUs, a rank that is stuck in the kernel, and a driver that hangs" {
    require_stand_ins
    cluster root n2 mkdir -p /tmp/hung
    "$CLUSTER_COMMAND" root "$CLUSTER" n2 python3 /mnt/src/tests/cluster/programs/hung_fs.py /tmp/hung \
        >"$BATS_TEST_TMPDIR/fs.log" 3>&- &
    file_system=$!
    await_words fs mounted
    idle stuck 2 -w n1,n2
    order stuck 1 'ls /tmp/hung & sleep 1; kill -KILL $!; wait'
    idle crowded 2 -w n1 --gres=gpu:2
    idle lone 1 -w n2 -c2 --gres=gpu:2
    idle busy 2 -w n3 --gres=gpu:2
    idle hang 1 -w n3 --gres=gpu:1
    printf 'n1 0 context pid=%s\n' "$(<"$CLUSTER_HOME/crowded.0")" "$(<"$CLUSTER_HOME/crowded.1")" \
        >"$CLUSTER_HOME/crowded.events"
    echo "n2 0 context pid=$(<"$CLUSTER_HOME/lone.0")" >"$CLUSTER_HOME/lone.events"
    echo "n3 * context pid=$(<"$CLUSTER_HOME/busy.0")" >"$CLUSTER_HOME/busy.events"
    echo '* * hang' >"$CLUSTER_HOME/hang.events"

    await_words crowded 'all 2 ranks on n1 use the same GPU, and its other 1 has no process' 240
    await_words lone 'the one task on n2 holds 2 GPUs, and uses only one'
    await_words stuck 'rank 1 on n2 has been stuck in the kernel for 120 s'
    await_words hang 'the GPU driver on n3 has not answered for 120 s'
    kill "$file_system"
    for pair in crowded:ranks_on_one_gpu lone:one_task_many_gpus hang:driver_silent busy: stuck:stuck_rank; do
        finish "${pair%:*}"
        assert_status 0
        assert_outcome "${pair%:*}" '[.findings[].kind] | join(" ")' "${pair#*:}"
    done
}

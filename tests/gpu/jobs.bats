#!/usr/bin/env bats
# Real programs on a real GPU, under Slurm. All nodes share the machine's first GPU, and NCCL joins
# them through sockets. The python3 on PATH needs PyTorch for CUDA, CuPy and py-spy. Faults are injected.

load ../cluster/helpers

FAULTS=/mnt/src/tests/gpu/torch_faults.py

setup() { start_cluster --nodes 3 --real-gpu; }
teardown() { stop_cluster; }

# with_gpus CMD... - runs it with this machine's Python and driver.
with_gpus() {
    run on_cluster env PATH="$DDP_PREFIX/bin:$PATH" LD_LIBRARY_PATH="${LD_LIBRARY_PATH-}" "$@"
    echo "$output"
}

step() {
    with_gpus srun -Q --ddp=on --gres=gpu:1 --ddp-report=report.json "$@"
}

assert_findings() {
    assert_json "$CLUSTER_HOME/report.json" '[.outcome.findings[] | [.kind, .nodes, .exclude]]' "$1"
}

@test "the check passes, and PyTorch's ranks learn the same weights" {
    step -N2 python3 /mnt/src/examples/train.py
    assert_status 0
    assert_matches "$output" '^ddp: ok: 2 ranks on 2 nodes, 2 GPUs .* NCCL all-reduce verified'
    assert_count "$output" ' weights ' 2
    assert_count "$(sed -n 's/.* weights //p' <<<"$output" | sort -u)" . 1
    assert_findings '[]'
    assert_clean
}

@test "a C program gets its communicator from the header" {
    local nccl cuda
    nccl=$(python3 -c 'import nvidia.nccl; print(nvidia.nccl.__path__[0])')
    cuda=$(dirname "$(command -v nvcc)")/..
    cc "$DDP_SOURCE/examples/allreduce.c" -o "$CLUSTER_HOME/allreduce" -I{"$DDP_PREFIX","$nccl","$cuda"}/include \
        -L"$cuda/lib64/stubs" -lcuda "$nccl/lib/libnccl.so.2" -Wl,-rpath,"$nccl/lib"
    step -N3 ./allreduce
    assert_status 0
    assert_count "$output" '^rank [012] has the sum 6$' 3
}

@test "CuPy finds its peers" {
    step -N2 python3 -c '
import os, cupy, cupyx.distributed
group = cupyx.distributed.init_process_group(int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]))
total = cupy.zeros(1)
group.all_reduce(cupy.ones(1), total)
print("the sum is", int(total[0]), flush=True)
group.barrier()'
    assert_status 0
    assert_count "$output" '^the sum is 2$' 2
}

@test "a rank that sleeps is named, with its line" {
    step -N3 --ddp-hang=10 python3 "$FAULTS" sleep
    assert_status 124
    assert_matches "$output" '^ddp: warning: hang .* rank 2 on n3 has not called collective .* take_a_nap'
    assert_findings '[["hang",["n3"],[]]]'
    assert_clean
}

@test "a rank that sums another size is named" {
    step -N3 --ddp-hang=10 python3 "$FAULTS" size
    ((status != 0))
    assert_matches "$output" '^ddp: warning: .*rank 2 on n3 .*49380 bytes'
    assert_clean
}

@test "a slow rank is named" {
    step -N3 python3 "$FAULTS" slow 60
    assert_status 0
    assert_findings '[["slow_rank",["n3"],[]]]'
}

@test "the replays of a CUDA graph are no hang" {
    step -N2 --ddp-hang=10 python3 "$FAULTS" graph 20
    assert_status 0
    assert_findings '[]'
}

@test "a kernel's own error is no evidence against its GPU, and the step starts again there" {
    with_gpus salloc -Q -N3 --gres=gpu:1 --no-kill --ddp-spares=1 --ddp-restarts=1 --ddp-grace=5 \
        srun python3 "$FAULTS" assert 1
    assert_status 0
    assert_matches "$output" '^ddp: summary: the step finished after 2 attempts'
    refute_contains "$output" 'takes the place'
    assert_clean
}

@test "a crash leaves the others in a collective, and the step starts again" {
    with_gpus salloc -Q -N2 --gres=gpu:1 --ddp-restarts=1 srun python3 "$FAULTS" crash 1
    assert_status 0
    assert_matches "$output" '^ddp: warning: rank 1 on n2 failed first'
    assert_count "$output" '^rank [01] finished$' 2
    assert_clean
}

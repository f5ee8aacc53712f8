#!/usr/bin/env bats
# ddp-doctor job on real PyTorch ranks.

load ../cluster/helpers
load ../cluster/doctor-job

PROGRAM=/mnt/src/tests/cluster/programs/stuck_torch.py

setup_file() {
    require_frameworks
    start_cluster --nodes 3
}

teardown_file() { stop_cluster; }
teardown() { reset_cluster; }
setup() { require_companion py-spy; }

makes_progress() {
    rm -f "$CLUSTER_HOME"/ready.*
    await_files ready.{0..2}
}

@test "a healthy job blames nobody; then a cut link is named, and then a rank that sleeps" {
    submit -N3 --wrap "MASTER_ADDR=n1 MASTER_PORT=29500 srun python $PROGRAM"
    makes_progress
    doctor "$JOB"
    assert_status 0
    assert_contains "$output" "ok: no rank stood out in 3 s, and the host links work"
    makes_progress

    cluster fault cut n2 n3
    doctor "$JOB"
    assert_named 75 'the link between n2 and n3 is cut off'
    cluster fault heal

    nap 1
    doctor "$JOB"
    assert_named 1 'rank 1 on n2 is idle in take_a_nap \(stuck_torch.py:.*the other 2 wait in all_reduce '
    assert_matches "$output" '^0,2 +n\[1,3\] +asleep .* all_reduce .* < train \(stuck_torch.py:'
}

# bats test_tags=long
@test "under --ddp and torchrun, the worker that sleeps is named by its own rank" {
    submit -N2 --wrap "srun --ddp=on torchrun --nproc-per-node=2 $PROGRAM"
    await_files ready.{0..3}
    nap 3
    doctor "$JOB"
    assert_named 1 'rank 3 on n2 is idle in take_a_nap .*the other 3 wait in all_reduce '
}

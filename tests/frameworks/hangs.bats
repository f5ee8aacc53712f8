#!/usr/bin/env bats
# A hang of PyTorch on gloo, where there is no tap, is named from the processes alone.

load ../cluster/hangs

export BACKEND=gloo

setup_file() {
    require_frameworks
    start_cluster --nodes 2
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "a rank whose loader blocks is named; so is one that the others give up waiting for" {
    require_companion py-spy
    train loads --ddp-hang=12 fault=loader rank=2
    train victims --ddp-grace=10 fault=sleep rank=1 timeout=15
    assert_hung loads n2 'rank 2 on n2 is idle in .* < load_batch .*, while the other 3 wait in all_reduce '
    conclude victims
    assert_status 1
    assert_matches "$output" '^ddp: warning: hang before the failure: rank 1 on n1 is idle'
    assert_matches "$output" '^ddp: warning: rank [023] on n. failed first'
}

# bats test_tags=long
@test "under torchrun, a worker is named by its own rank; and a launcher that is killed is missed" {
    local launcher=(srun -Q --ddp=on --ddp-hang=10 -N2 torchrun --nproc-per-node=2 "$HANGS" gloo)
    begin worker env SLURM_DDP_REPORT=worker.json "${launcher[@]}" fault=sleep rank=3
    assert_hung worker n2 'rank 3 on n2 is idle'

    # Its workers stand still, and keep their connections.
    begin killed env SLURM_JOB_NAME=killed "${launcher[@]}" fault=pause seconds=0
    await_fault killed
    local pids
    mapfile -t pids < <(cluster ps n2 | awk '/hangs.py/ && !/torchrun/ { print $1 }')
    cluster root login kill -STOP "${pids[@]}"
    cluster root login kill -KILL "$(cluster ps n2 | awk '/torchrun/ { print $1 }')"
    conclude killed
    assert_matches "$output" '^ddp: warning: .*(failed first|hang)'
    ((status != 0))
}

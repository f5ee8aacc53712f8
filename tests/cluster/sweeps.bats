#!/usr/bin/env bats
# A job's later steps reuse its first check.

# shellcheck disable=SC2154 # "run" sets stderr.

load helpers

setup_file() { start_cluster --nodes 3 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# sweep <<'EOF' - runs the lines in one job, where "trial" is a step on two nodes. Sets $checks to
# one word for each step that passed.
sweep() {
    {
        cat <<'HEAD'
#!/bin/bash
export LD_LIBRARY_PATH=/mnt/sim DDP_SIM_TRACE=trace
trial() { srun -N2 -n4 --ntasks-per-node=2 --gres=gpu:2 -w 'n[1-2]' "$@"; }
HEAD
        cat
    } | write_script sweep.sh
    rm -f "$CLUSTER_HOME/trace"
    run_batch --ddp=on -N3 --ntasks-per-node=2 --gres=gpu:2 "$@" sweep.sh
    checks=$(sed -n 's/^ddp: ok: .*\(reused\|verified\).*/\1/p' <<<"$stderr" | xargs)
}

@test "a later step does only the roll call, says so, and is bound all the same" {
    sweep <<'SCRIPT'
trial true
mv trace first
trial --ddp-report=second.json printenv DDP_GPU_PCI
SCRIPT
    assert_equal "$checks" 'verified reused'
    assert_contains "$stderr" "reused the check of step $JOB_ID.0"
    assert_count "$output" '^0000:2a:00.0$' 2
    assert_json "$CLUSTER_HOME/second.json" '[.checks[].status]' '["pass","reused","reused","reused","reused"]'
    grep -q cuInit "$CLUSTER_HOME/first"
    run ! grep -v nvmlInit "$CLUSTER_HOME/trace" # which is the watcher's
}

@test "other nodes, other GPUs, other NCCL settings and --ddp-check=full check again" {
    sweep <<'SCRIPT'
trial true
trial -w 'n[2-3]' true
trial -n2 --ntasks-per-node=1 --gres=gpu:1 true
NCCL_ALGO=Tree trial true
trial --ddp-check=full true
trial true
SCRIPT
    assert_equal "$checks" 'verified verified verified verified verified reused'
}

@test "after a step that failed on any one node, all check again" {
    sweep <<'SCRIPT'
trial true
trial sh -c 'test $RANK != 3'
trial true
trial true
SCRIPT
    assert_equal "$checks" 'verified reused verified reused'
}

@test "a failed check is not forgotten under --ddp-on-fail=warn" {
    sweep <<'SCRIPT'
trial true
DDP_SIM_FAULTS=flip_kernel@n2 trial --ddp-check=full --ddp-on-fail=warn true
trial true
SCRIPT
    assert_matches "$stderr" '^ddp: error: .* on n2: .*wrong result'
    assert_equal "$checks" 'verified verified'
}

@test "a requeued job checks again" {
    sweep --requeue <<'SCRIPT'
trial true
[[ -n $SLURM_RESTART_COUNT ]] || { scontrol requeue "$SLURM_JOB_ID" && sleep 60; }
SCRIPT
    assert_equal "$checks" 'verified verified'
}

has_no_notes() {
    local names
    names=$(cluster root n1 ls /dev/shm && cluster root n2 ls /dev/shm) && [[ -z $names ]]
}

@test "nothing outlives the job" {
    sweep <<'SCRIPT'
trial true
srun --ddp=off -N1 -n1 -w n2 ls /dev/shm
SCRIPT
    assert_matches "$output" "^spank-ddp\.[0-9]+\.$JOB_ID$"
    wait_for 20 has_no_notes
}

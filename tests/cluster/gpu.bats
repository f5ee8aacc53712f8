#!/usr/bin/env bats
# gpu.bats - all five levels of the check, on GPUs that Slurm grants and the stand-ins play.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 3 --gpus 4
}

teardown_file() { stop_cluster; }

teardown() {
    rm -f "$CLUSTER_HOME/trace"
    reset_step_cluster
}

# checked [NAME=VALUE] SRUN_ARG... - a step on the stand-ins, with a report and a trace.
checked() {
    local settings=("$STAND_INS" "DDP_SIM_TRACE=$CLUSTER_HOME/trace")
    [[ $1 == -* ]] || { settings+=("$1") && shift; }
    launch "${settings[@]}" srun --ddp=on --ddp-report=report.json "$@"
}

# A loaded machine may make a link look slow, which is a warning and no failure.
assert_levels() {
    assert_report '.checks | map(.status | sub("warn"; "pass")) | join(" ")' "$1"
}

# gpus_that EVENT - "HOST GPU" for each such event in the trace.
gpus_that() {
    awk -v event="$1" '$3 == event { print $1, $2 }' "$CLUSTER_HOME/trace" | sort | xargs
}

assert_refused_for() {
    assert_status 75
    assert_equal "$output" ''
    assert_count "$stderr" '^ddp: (ok|error):' 1
    assert_matches "$stderr" "^ddp: error: .*$1"
    assert_report .verdict fail
    assert_clean
}

@test "all five levels pass with a task for each GPU" {
    checked -N2 --ntasks-per-node=2 --gres=gpu:2 "$SHOW" RANK LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_lines '0 0 0,1' '1 1 0,1' '2 0 0,1' '3 1 0,1'
    assert_healthy
    assert_matches "$stderr" '^ddp: ok: 4 ranks on 2 nodes, 4 GPUs .*simulated.*, NCCL all-reduce verified'
    assert_levels 'pass pass pass pass pass'
    assert_report .bootstrap "$USUAL_ROUTE"
    assert_equal "$(gpus_that context)" 'n1 0 n1 1 n2 0 n2 1'
    assert_clean
}

@test "all five levels pass with a task for each node, by either route" {
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        : | write_script trace
        checked -N2 -c2 --gres=gpu:2 "$SHOW" RANK CUDA_VISIBLE_DEVICES
        assert_lines '- 0,1' '- 0,1'
        assert_healthy
        assert_levels 'pass pass pass pass pass'
        assert_report .bootstrap "$route"
        assert_equal "$(gpus_that context)" 'n1 0 n1 1 n2 0 n2 1'
    done
}

@test "a flipped bit on the host network ends the step" {
    cluster fault corrupt n2
    checked -N3 --gres=gpu:1 echo ran
    assert_refused_for n2
    assert_levels 'pass fail skipped skipped skipped'
}

@test "a flipped bit in a GPU's own kernel ends the step" {
    checked DDP_SIM_FAULTS=flip_kernel@n2:1 -N2 --ntasks-per-node=2 --gres=gpu:2 echo ran
    assert_refused_for n2
    assert_levels 'pass pass fail skipped skipped'
    assert_report '[.findings[].gpus[]]' '["n2:0000:2a:00.0"]'
}

@test "a flipped bit between peer GPUs ends the step" {
    checked DDP_SIM_FAULTS=flip_peer@n2:1 -N2 --ntasks-per-node=2 --gres=gpu:2 echo ran
    assert_refused_for n2
    assert_levels 'pass pass pass fail skipped'
}

@test "a flipped bit in NCCL's all-reduce ends the step" {
    checked DDP_SIM_FAULTS=flip_nccl@n2:1 -N2 --ntasks-per-node=2 --gres=gpu:2 echo ran
    assert_refused_for n2
    assert_levels 'pass pass pass pass fail'
}

@test "granted GPUs with no driver end the step" {
    ! ldconfig -p | grep -q 'libcuda\.so\.1 ' || skip "this machine has a CUDA driver"
    launch srun --ddp=on --ddp-report=report.json -N1 -n2 --gres=gpu:2 echo ran
    assert_refused_for 'n1.*driver|^ddp: error: .*driver.*n1'
}

@test "another vendor's GPUs need no NVIDIA driver: their levels are skipped" {
    ! ldconfig -p | grep -q 'libcuda\.so\.1 ' || skip "this machine has a CUDA driver"
    cluster root login touch /dev/kfd # AMD's; the cluster has a /dev of its own
    launch srun --ddp=on --ddp-report=report.json -N2 --gres=gpu:2 echo ran
    cluster root login rm /dev/kfd
    assert_lines ran ran
    assert_levels 'pass pass skipped skipped skipped'
    assert_contains "$(<"$CLUSTER_HOME/report.json")" "not NVIDIA's"
}

@test "GPUs that Slurm did not grant are left alone" {
    checked -N2 "$SHOW" RANK
    assert_lines 0 1
    assert_levels 'pass pass skipped skipped skipped'
    [[ ! -e $CLUSTER_HOME/trace ]]
}

@test "--ddp-check=host opens no GPU, and says so in the report" {
    checked --ddp-check=host -N2 --gres=gpu:1 true
    assert_healthy
    assert_levels 'pass pass skipped skipped skipped'
    assert_report '.checks[2].reason' --ddp-check=host
    assert_equal "$(gpus_that context)" ''
}

@test "8 ranks on 4 GPUs run with a warning, and each GPU is checked once" {
    checked -N1 --ntasks-per-node=8 --gres=gpu:4 "$SHOW" LOCAL_RANK
    assert_lines {0..7}
    assert_count "$stderr" '^ddp: warning: 8 ranks share the 4 GPUs of n1' 1
    assert_equal "$(gpus_that context)" 'n1 0 n1 1 n1 2 n1 3'
}

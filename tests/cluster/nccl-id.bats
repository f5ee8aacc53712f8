#!/usr/bin/env bats
# nccl-id.bats - the way that NCCL's unique ID takes from rank 0 to the other nodes.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps
load faults

setup_file() {
    require_stand_ins
    start_cluster --nodes 3 --gpus 1
    cc -shared -fPIC -o "$CLUSTER_HOME/slow_nccl.so" "$DDP_SOURCE/tests/cluster/programs/slow_nccl.c"
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# Three nodes have started one communicator, from the only ID that was made.
assert_one_id_went_by() {
    assert_status 0
    assert_report '[.bootstrap, .nccl_id_via, .checks[4].busbw_gbps > 0] | join(" ")' "$1 $2 true"
    assert_equal "$(awk '$3 ~ /unique_id|comm_init/ { print $4 }' "$CLUSTER_HOME/trace" | uniq -c |
        awk '{ print $1 }')" 4
}

@test "the ID travels through PMIx, however long NCCL takes to load" {
    require_pmix
    step -N3 --gres=gpu:1
    assert_one_id_went_by pmix pmix
    step "LD_PRELOAD=$CLUSTER_HOME/slow_nccl.so" -N3 --gres=gpu:1
    assert_one_id_went_by pmix pmix
    assert_report '.seconds > 4' true
}

@test "the ID travels through PMIx when the probes are restarted for the site's interface" {
    require_pmix
    cluster plugin-args interface=eth0
    step -N3 --gres=gpu:1
    assert_one_id_went_by pmix pmix
}

@test "without PMIx the ID goes over the control connections" {
    cluster plugin-args bootstrap=direct
    step -N3 --gres=gpu:1
    assert_one_id_went_by direct control
}

@test "a PMIx client that stalls after the roll call costs the ID its route, and the step nothing" {
    require_pmix
    spawn_step "LD_PRELOAD=$CLUSTER_HOME/slow_nccl.so" -N3 --gres=gpu:1
    wait_for 60 trace_has '^n2 0 context'
    pid=$(pid_of ddp-pmix 1)
    cluster root login kill -STOP "$pid"
    await_spawned
    assert_one_id_went_by pmix control
    assert_clean
}

@test "a step that makes no ID reports no route for it" {
    step -N2
    assert_status 0
    assert_report 'has("nccl_id_via")' false
}

#!/usr/bin/env bats
# Watching and the postmortem under systemd, with cgroup v2 and proctrack/cgroup.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the job; "run" sets stderr.

load ../cluster/watch
load systemd

setup_file() {
    start_cluster
    write_idler
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "the agent is in the step's cgroup, outlives rank 0, and goes with the step" {
    idle well 2
    assert_matches "$(<"/proc/$(watchers)/cgroup")" '/step_0/user/task_0$'
    order well 0 'exit 0'
    wait_for 60 test ! -e "/proc/$(<"$CLUSTER_HOME/well.0")"
    assert_count "$(watchers)" . 1
    finish well
    assert_status 0
    assert_outcome well . '{"status":0,"findings":[]}'
    assert_clean
}

@test "the first failure is named, gives srun its status, and lets a save finish" {
    idle first 3 --ddp-grace=3600
    order first 2 'exit 3'
    await_words first 'rank 2 on vm failed first: it exited with status 3'
    order first 1 'exit 99'
    order first 0 'sleep 5; echo saved'
    conclude first
    assert_status 3
    assert_count "$output" '^saved$' 1
    assert_clean
}

@test "a suspended job raises nothing, and a rank that is stopped alone is named" {
    idle halted 2
    cluster root login scontrol suspend "$(job_of halted)"
    sleep 40
    cluster root login scontrol resume "$(job_of halted)"
    signal_rank STOP halted 1
    await_words halted 'rank 1 on vm has been stopped for 30 s'
    signal_rank CONT halted 1
    finish halted
    assert_status 0
    assert_outcome halted '[.findings[].kind]' '["stopped_rank"]'
}

@test "a postmortem checks the GPUs again, and keeps the program's status" {
    launch "$STAND_INS" salloc -Q --ddp=on --ddp-postmortem=on -n2 --gres=gpu:2 srun sh -c 'exit 7'
    assert_status 7
    assert_contains "$stderr" 'ddp: postmortem: GPUs and links pass now'
    assert_clean
}

#!/usr/bin/env bats
# What the watcher finds in a step that does not end, and what it must not find. Each takes half a
# minute, so one test runs many steps at once.
# shellcheck disable=SC2016 # The nodes' shells expand these.

load watch

setup_file() {
    start_cluster --nodes 6 --gpus 4
    write_idler
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "a stopped rank and a dead node are named; a quiet, suspended or stalled job raises nothing" {
    idle quiet 2 -w n1,n2
    idle suspended 2 -w n1,n2
    idle stalled 2 -w n1,n2
    idle stopped 2 -w n1,n2
    idle hung 2 -w n1,n2 --ddp-restarts=1
    idle dead 2 -w n2,n3
    idle headless 3 -w n4,n5,n6
    begin local ddp-run -n 2 ./idler local
    wait_for 60 test -e "$CLUSTER_HOME/local.1"

    cluster root login scontrol suspend "$(job_of suspended)"
    cluster root login kill -STOP "$(watcher_of stalled 0)" "$(watcher_of stalled 1)"
    signal_rank STOP stalled 0
    signal_rank STOP stalled 1
    cluster root login kill -STOP "$(watcher_of hung 1)"
    signal_rank STOP stopped 1
    signal_rank STOP local 0
    cluster fault power-off n3
    cluster fault power-off n4

    await_words dead 'ddp: warning: n3 has been silent for 30 s: down, or cut off from login'
    await_words headless 'ddp: warning: n4 has been silent for 30 s: down, or cut off from login'
    await_words stopped 'ddp: warning: rank 1 on n2 has been stopped for 30 s'
    await_words stopped "kill -CONT $(<"$CLUSTER_HOME/stopped.1") on that node"
    await_words local 'ddp: warning: rank 0 on login has been stopped for 30 s'
    await_words hung 'ddp: warning: the agent on n2 has been silent for 30 s'
    wait_for 30 assert_outcome headless '[.status, .findings[].kind]' '[null,"silent_node"]'
    assert_count "$(remarks "$(said headless)")" warning 1

    cluster root login scontrol resume "$(job_of suspended)"
    cluster root login kill -CONT "$(watcher_of stalled 0)" "$(watcher_of stalled 1)"
    for rank in stalled.0 stalled.1 stopped.1 local.0; do signal_rank CONT "${rank%.*}" "${rank#*.}"; done
    sleep 12 # two looks, in which a false alarm would come
    for step in quiet suspended stalled; do
        finish "$step"
        assert_status 0
        assert_equal "$(remarks "$output")" ''
        assert_outcome "$step" . '{"status":0,"findings":[]}'
    done
    for step in hung local stopped; do
        finish "$step"
        assert_status 0
        assert_count "$(remarks "$output")" warning 1
    done
    assert_outcome stopped '[.status, (.findings[] | .kind, .severity, .nodes[])]' \
        '[0,"stopped_rank","warning","n2"]'
    assert_outcome hung '[.findings[].kind]' '["lost_watcher"]'
}

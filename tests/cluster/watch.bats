#!/usr/bin/env bats
# The first failure, the grace of the other ranks, and what is left of both without a supervisor or an agent.
#
# Under the name watch-cgroup.bats, it runs with proctrack/cgroup.
# A step with --ddp-grace=3600 that ends at all has not waited for its grace.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # The tasks expand these, and "run" sets stderr.

load watch

setup_file() {
    local tracking=()
    [[ $BATS_TEST_FILENAME != *-cgroup.bats ]] ||
        tracking=(--constrain-devices --conf ProctrackType=proctrack/cgroup)
    start_cluster --nodes 3 "${tracking[@]}"
    write_idler
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "a healthy step has one agent on each node, which is no child of a task, and says nothing" {
    idle well 4 -N2
    assert_count "$(watchers n1)" . 1
    assert_count "$(watchers n2)" . 1
    assert_equal "$(cluster root login ps -o user=,ppid= -p "$(watchers n1)" | xargs)" 'tester 1'
    assert_json "$CLUSTER_HOME/well.json" 'has("outcome")' false
    finish well
    assert_status 0
    assert_equal "$(remarks "$output")" ''
    assert_outcome well . '{"status":0,"findings":[]}'
    assert_clean
}

@test "a caller without the key is dropped by the supervisor, and changes nothing" {
    idle called 2 -N2
    port=$(cluster root login ss -Hltnp | sed -n 's/.*:\([0-9]\+\) .*"ddp-supervisor".*/\1/p')
    run on_host login bash -c 'exec 3<>"/dev/tcp/$1/$2"; printf "%0200d" 0 >&3; echo sent; cat <&3 >/dev/null
        printf "%064d" 0 >"/dev/udp/$1/$2"' \
        - "$(cluster addr login)" "$port"
    assert_status 0
    assert_contains "$output" sent
    order called 1 'exit 3'
    await_words called 'rank 1 on n2 failed first'
    finish called
    assert_status 3
}

@test "the first failure is named, outranks a later and higher status, and lets a save finish" {
    idle first 4 -N2 --ntasks-per-node=2 --ddp-grace=3600
    order first 3 'exit 3'
    await_words first 'ddp: warning: rank 3 on n2 failed first: it exited with status 3, at 2'
    await_words first 'ddp:   the others have 3600 s to finish'
    order first 2 'exit 99'
    order first 1 'kill -SEGV $$'
    order first 0 'sleep 5; echo saved'
    conclude first
    assert_status 3
    assert_count "$output" '^saved$' 1
    assert_count "$output" 'failed first' 1
    assert_outcome first '[.status, .first_failure.rank, .first_failure.node]' '[3,3,"n2"]'
    assert_outcome first '.first_failure.time | now - fromdate < 600' true
    assert_clean
}

@test "when the grace is over the step ends, with the signal of the first failure" {
    idle killed 3 -N3 --ddp-grace=2
    signal_rank KILL killed 0
    conclude killed
    assert_status 137
    assert_contains "$output" 'rank 0 on n1 failed first: it was ended by signal 9 (Killed)'
    assert_contains "$output" 'ddp: the step is ended, 2 s after the failure of rank 0 on n1'
    assert_outcome killed '[.status, .first_failure.signal]' '[137,9]'
    assert_clean
}

@test "ranks that all fail do not wait, nor does a failed check" {
    launch srun --ddp=on --ddp-grace=3600 -N3 -n6 sh -c 'exit 5'
    assert_status 5
    cluster fault firewall n1
    launch srun --ddp=on --ddp-grace=3600 --ddp-report=report.json -N2 true
    assert_status 75
    refute_contains "$stderr" 'failed first'
    assert_report 'has("outcome")' false
}

@test "when rank 0's node has finished, the others are still watched" {
    idle early 3 -N3 --ddp-grace=3600
    order early 0 'exit 0'
    wait_for 60 has_no_watcher n1
    order early 2 'exit 4'
    await_words early 'rank 2 on n3 failed first'
    order early 1 'echo saved; exit 9'
    conclude early
    assert_status 4
    assert_count "$output" '^saved$' 1
    assert_outcome early '[.status, .first_failure.rank]' '[4,2]'
    assert_clean
}

# goes_on_alone STEP - after a failure, as Slurm has it: the others run on, and the highest status wins.
goes_on_alone() {
    order "$1" 3 'exit 3'
    await_words "$1" 'task 3: Exited with exit code 3'
    order "$1" 0 'sleep 3; echo survived; exit 9'
    finish "$1"
    assert_status 9
    assert_count "$output" '^survived$' 1
    assert_clean
}

@test "with its supervisor dead or stopped, a step fails as it would without the plugin" {
    for signal in KILL STOP; do
        idle "$signal" 4 -N2 --ntasks-per-node=2 --ddp-grace=0
        cluster root login kill -s "$signal" "$(supervisor_of "$signal")"
        goes_on_alone "$signal"
        assert_equal "$(remarks "$output")" ''
    done
}

@test "so it does with its agents dead or stopped" {
    for signal in KILL STOP; do
        idle "agents-$signal" 4 -N2 --ntasks-per-node=2 --ddp-grace=0
        watchers | xargs "$CLUSTER_COMMAND" root "$CLUSTER" login kill -s "$signal"
        goes_on_alone "agents-$signal"
    done
}

@test "a supervisor that is killed during the grace ends nothing" {
    idle graced 4 -N2 --ntasks-per-node=2 --ddp-grace=8
    local supervisor
    supervisor=$(supervisor_of graced)
    order graced 1 'exit 2'
    await_words graced 'failed first'
    cluster root login kill -KILL "$supervisor"
    sleep 6 # with the 3 s that the last rank takes, the grace is over
    goes_on_alone graced
}

@test "a healthy step ends well although its supervisor and agents are dead or stopped, and leaves none" {
    for signal in KILL STOP; do
        idle "unwatched-$signal" 3 -N3
        cluster root login kill -STOP "$(watchers n1)"
        cluster root login kill -KILL "$(watchers n2)"
        cluster root login kill -s "$signal" "$(supervisor_of "unwatched-$signal")"
        finish "unwatched-$signal"
        assert_status 0
        assert_equal "$(remarks "$output")" ''
        assert_clean
    done
}

@test "slurmstepd holds nothing back during the grace: a node whose tasks have ended is free of the step" {
    idle held 2 -N2 --ddp-grace=3600
    order held 1 'exit 3'
    await_words held 'task 1: Exited with exit code 3'
    wait_for 60 eval '[[ $(cluster ps n2) != *slurmstepd* ]]'
    finish held
    assert_status 3
}

@test "a report in a folder of rank 0's node alone gets its outcome" {
    launch srun --ddp=on --ddp-report=/dev/shm/well.json -N2 true
    assert_equal "$(on_host n1 cat /dev/shm/well.json | jq -c .outcome)" '{"status":0,"findings":[]}'
    launch srun --ddp=on --ddp-report=/dev/shm/failed.json -N2 sh -c '[ $RANK = 0 ] || exit 3; sleep 2'
    assert_equal "$(on_host n1 cat /dev/shm/failed.json | jq -c '.outcome | [.status, .first_failure.rank]')" '[3,1]'
    on_host n1 rm /dev/shm/{well,failed}.json
}

@test "a cancelled step blames nobody" {
    for signal in TERM KILL; do
        idle "by-$signal" 4 -N2 --ddp-grace=3600
        on_host login scancel --signal="$signal" "$(job_of "by-$signal").0"
        conclude "by-$signal"
        assert_failed
        assert_equal "$(remarks "$output")" ''
        assert_clean
    done
    assert_outcome by-TERM . '{"status":143,"findings":[]}'
}

@test "the user's --kill-on-bad-exit gives no grace, and --no-kill ends nobody" {
    launch srun --ddp=on --ddp-grace=3600 -K -N2 sh -c '[ "$RANK" = 0 ] || exit 3; exec sleep 600'
    assert_status 3
    assert_contains "$stderr" 'rank 1 on n2 failed first'
    refute_contains "$stderr" 'to finish'
    launch srun --ddp=on --ddp-grace=0 --no-kill -N2 \
        sh -c '[ "$RANK" = 0 ] || exit 3; sleep 4; echo survived; exit 9'
    assert_status 3
    assert_equal "$output" survived
}

@test "the user's --wait takes the place of the site's grace" {
    cluster plugin-args grace=3600
    launch srun --ddp=on --wait=3 -N2 sh -c '[ "$RANK" = 0 ] || exit 3; exec sleep 600'
    assert_status 3
    assert_contains "$stderr" 'rank 1 on n2 failed first'
    assert_contains "$stderr" 'First task exited 3s ago'
}

@test "--ddp-watch=off and default=on leave no agent, and first_failure can be ignored" {
    idle off 2 -N2 --ddp-watch=off --ddp-grace=3600
    has_no_watcher
    order off 1 'exit 3'
    conclude off
    assert_equal "$(remarks "$output")" ''
    assert_json "$CLUSTER_HOME/off.json" 'has("outcome")' false

    launch srun --ddp=on --ddp-ignore=first_failure -n2 false
    assert_status 1
    assert_equal "$(remarks "$stderr")" ''

    cluster plugin-args default=on
    launch srun -N2 sh -c 'ps -o comm= -g $(ps -o sid= $$) | grep -c ddp-agent || true'
    assert_lines 0 0
}

@test "in a step of ddp-runs, the outcome has the rank that failed, not the task that ended first" {
    begin inner srun --ddp=on --ddp-grace=3600 --ddp-report=inner.json -N2 ddp-run -n 2 ./idler inner
    wait_for 60 test -e "$CLUSTER_HOME/inner.3"
    order inner 3 'exit 3'
    await_words inner 'rank 3 on n2 failed first'
    assert_count "$(watchers n2)" . 1
    order inner 0 'exit 8'
    order inner 1 'exit 8'
    wait_for 60 eval '[[ $(cluster ps n1) != *ddp-run* ]]'
    finish inner
    assert_status 3
    assert_outcome inner '[.status, .first_failure.rank, .first_failure.node]' '[3,3,"n2"]'
}

@test "ddp-run gives the same grace, and the same outcome" {
    begin alone ddp-run -n 3 --grace=3600 --report=alone.json ./idler alone
    order alone 1 'exit 3'
    await_words alone 'ddp:   the others have 3600 s to finish'
    order alone 2 'exit 9'
    order alone 0 'sleep 2; echo saved'
    conclude alone
    assert_status 3
    assert_count "$output" '^saved$' 1
    assert_count "$output" 'failed first' 1
    assert_outcome alone '[.status, .first_failure.rank, .first_failure.node]' '[3,1,"login"]'
    assert_clean
}

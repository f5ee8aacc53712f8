#!/usr/bin/env bats
# The shared assertions can fail.
#
# shellcheck disable=SC2030,SC2031,SC2034 # The assertions read the variables.

load steps

# is_healthy LINE... - of a step that printed these lines before its "ok".
is_healthy() {
    status=0 stderr=$(printf '%s\n' "$@" 'ddp: ok: 3 ranks on 3 nodes')
    assert_healthy
}

@test "a healthy step may wait, and may have no warning or error" {
    is_healthy
    is_healthy 'ddp: waiting for tasks on n3 to arrive' 'srun: a line of its own'
    run -1 is_healthy 'ddp: warning: n2 is slow: 0.09 GB/s on its links with n1 and n3'
    run -1 is_healthy 'ddp: error: n3 corrupts data'
}

@test "a command that had to be ended has neither failed nor finished" {
    run timeout --verbose --signal=KILL 0.1 sleep 600
    run -1 assert_failed
    run false
    assert_failed

    sleep 600 3>&- &
    DDP_TIMEOUT=0 run -1 await_process $! /dev/null
}

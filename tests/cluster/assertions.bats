#!/usr/bin/env bats
# The shared assertions can fail.
#
# shellcheck disable=SC2030,SC2031,SC2034 # The assertions read the variables.

load steps

SLOW='ddp: warning: n2 is slow: 0.09 GB/s on its links with n1 and n3, where the median is 1.8 GB/s
ddp:   ask your administrator to check link speeds, error counters and other traffic at n2'
EXCLUDE='ddp:   run again with --exclude=n2, and send this message to your administrator'

# is_healthy LINE... - of a step that printed these lines before its "ok".
is_healthy() {
    status=0 stderr=$(printf '%s\n' "$@" 'ddp: ok: 3 ranks on 3 nodes')
    assert_healthy
}

@test "a healthy step may wait, and may have a slow link" {
    is_healthy
    is_healthy 'ddp: waiting for tasks on n3 to arrive' "$SLOW" "$EXCLUDE" 'srun: a line of its own'
}

@test "a slow link excuses nothing else" {
    for other in 'ddp: warning: n1: /dev/shm has only 64 MiB' 'ddp: error: n3 corrupts data' \
        'ddp: warning: GPU 0000:1a:00.0 on n1: in hardware slowdown'; do
        run -1 is_healthy "$other"
        run -1 is_healthy "$other" "$SLOW" "$EXCLUDE"
        run -1 is_healthy "$SLOW" "$other" "$EXCLUDE"
    done
    run -1 is_healthy "$EXCLUDE"
}

@test "a command that had to be ended has neither failed nor finished" {
    run timeout --verbose --signal=KILL 0.1 sleep 600
    run -1 assert_failed
    run false
    assert_failed

    sleep 600 3>&- &
    DDP_TIMEOUT=0 run -1 await_process $! /dev/null
}

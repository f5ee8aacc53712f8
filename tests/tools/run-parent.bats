#!/usr/bin/env bats
# ddp-run as its ranks' parent: failures, signals, orphans, input and output.
# shellcheck disable=SC2016,SC2154 # Ranks expand their own variables, and "run" sets stderr.

load run_helpers

setup_file() {
    start_cluster --nodes 1
    write_script family <<'EOF'
#!/bin/bash
# A child, a daemon in a session of its own, and a child that ignores SIGTERM.
sleep 600 &
setsid -f sleep 600
(trap '' TERM; touch "/tmp/$PPID.$RANK"; exec sleep 600) &
until [[ -e /tmp/$PPID.$RANK ]]; do sleep 0.05; done
echo ready
eval "${1:-wait}"
EOF
    write_counter
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

ddp_run() {
    run --separate-stderr on_host n1 ddp-run "$@"
}

# send SIGNAL REGEX - to the processes whose command line starts so.
send() {
    local pids
    mapfile -t pids < <(pids_of n1 "$2")
    cluster root login kill "-$1" "${pids[@]}"
}

assert_no_process() {
    assert_equal "$(cluster ps || echo "ps failed")" ""
}

on_terminal() {
    run on_host n1 /usr/bin/python3 /mnt/src/tests/tools/run_on_terminal.py "$@"
}

@test "the first failure ends the other ranks and all their children, and is the status" {
    ddp_run -n 3 --grace=1 ./family '[[ $RANK != 1 ]] || exit 7; wait'
    assert_status 7
    assert_count "$stderr" '^ddp: error' 1
    assert_contains "$stderr" "rank 1 on n1 failed first: it exited with status 7"
    assert_no_process
}

@test "the others get SIGTERM before SIGKILL, and their statuses do not count" {
    ddp_run -n 2 --grace=3 bash -c 'if ((RANK)); then
            until [[ -e /tmp/armed ]]; do sleep 0.05; done; kill -KILL $$
        fi
        trap "echo saved; exit 3" TERM; touch /tmp/armed; sleep 600 & wait'
    assert_status 137
    assert_equal "$output" saved
    assert_contains "$stderr" "rank 1 on n1 failed first: it was ended by signal 9"
}

@test "a rank that succeeds early disturbs nobody" {
    ddp_run -n 2 --grace=0 sh -c 'test "$RANK" = 0 || { sleep 1.5; echo finished; }'
    assert_status 0
    assert_equal "$output" finished
}

@test "what successful ranks leave behind is ended" {
    ddp_run -n 2 --grace=0 ./family true
    assert_status 0
    assert_no_process
}

@test "SIGKILL of ddp-run leaves no orphan" {
    start_on n1 ddp-run -n 2 --label ./family
    wait_for 60 has_printed n1 ready 2
    send KILL ddp-run
    assert_clean
}

@test "SIGKILL of its keeper leaves no orphan either" {
    start_on n1 ddp-run -n 2 ./family
    wait_for 60 has_printed n1 ready 2
    send KILL ddp-ke
    await n1
    assert_status 137
    assert_no_process
}

@test "a signal during the check ends helpers and probes, and blames nobody" {
    local signal
    for signal in TERM KILL; do
        start_on n1 "${SIM[@]}" DDP_SIM_FAULTS=hang_init ddp-run -n 2 echo ran
        wait_for 60 runs_on n1 '.*ddp-gpu-probe'
        send "$signal" ddp-run
        await n1
        assert_status $((128 + $(kill -l "$signal")))
        refute_matches "$output$stderr" 'ran$|error'
        assert_clean
    done
}

@test "an agent that is killed gets one message" {
    start_on n1 "${SIM[@]}" DDP_SIM_FAULTS=hang_init ddp-run -n 2 echo ran
    wait_for 60 has_printed n1 "waiting for n1" 1
    cluster root login kill -KILL "$(pids_of n1 '.*ddp-agent')"
    await n1
    assert_one_error 75 "on n1"
    refute_slurm_words "$stderr"
    assert_clean
}

@test "signals are forwarded to every rank, which decides what they mean" {
    start_on n1 ddp-run -n 2 ./counter
    wait_for 60 has_printed n1 ready 2
    send USR1 ddp-run
    send USR2 ddp-run
    wait_for 60 has_printed n1 SIGUSR 4
    send TERM ddp-run
    await n1
    assert_status 0
    assert_sorted "$output" ready ready {0,1}" SIGUSR"{1,2}
}

@test "a signal to the whole process group reaches each rank once" {
    start_on n1 setsid -w ddp-run -n 2 ./counter
    wait_for 60 has_printed n1 ready 2
    cluster root login kill -USR1 -- "-$(pids_of n1 ddp-run)"
    send USR2 ddp-run
    wait_for 60 has_printed n1 SIGUSR2 2
    send TERM ddp-run
    await n1
    assert_sorted "$output" ready ready {0,1}" SIGUSR"{1,2}
}

@test "Ctrl-C ends the run by SIGINT, and blames nobody" {
    on_terminal ready $'\003' -- ddp-run -n 2 sh -c 'echo ready; exec sleep 600'
    assert_contains "$output" "ended by SIGINT"
    refute_contains "$output" error
    assert_clean
}

@test "a debugger in rank 0 has the terminal" {
    on_terminal '(Pdb)' $'p 6 * 7\n' 42 $'c\n' -- ddp-run -n 2 --label /usr/bin/python3 -c \
        'import os; os.environ["RANK"] == "0" and breakpoint(); print("done")'
    assert_contains "$output" "exit status 0"
    assert_contains "$output" "0: (Pdb) "
    assert_count "$output" 'done' 2
}

@test "stdin is rank 0's alone" {
    ddp_run -n 3 sh -c 'echo "$RANK:$(cat)"' <<<hello
    assert_sorted "$output" 0:hello 1: 2:
}

@test "--label marks every line, and keeps stdout and stderr apart" {
    ddp_run -n 2 --label sh -c 'seq 20000; echo "trouble $RANK" >&2'
    assert_status 0
    assert_equal "$(sed -n 's/^0: //p' <<<"$output")" "$(seq 20000)"
    assert_equal "$(sed -n 's/^1: //p' <<<"$output")" "$(seq 20000)"
    assert_count "$output" '' 40000
    assert_sorted "$(grep -v '^ddp: ok' <<<"$stderr")" "0: trouble 0" "1: trouble 1"
}

@test "--label keeps a last line without a newline" {
    ddp_run -n 2 --label printf end
    assert_sorted "$output" "0: end" "1: end"
}

@test "--label fails the run if the ranks' output is lost" {
    run --separate-stderr on_host n1 sh -c 'ddp-run -n 1 --label echo a >/dev/full'
    assert_status 1
    assert_matches "$stderr" '^ddp: error: .*output could not be written: No space left'
}

@test "a reader that leaves ends the run quietly" {
    run --separate-stderr on_host n1 sh -c 'ddp-run -n 2 --label yes | head -n 1'
    assert_status 0
    assert_matches "$output" '^[01]: y$'
    refute_contains "$stderr" error
    assert_clean
}

#!/usr/bin/env bats
# blocked-output.bats - neither stderr nor the report can fail a healthy step.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() {
    start_cluster --nodes 2
    # stalled NAME CMD... - runs CMD while the pipe NAME is full, and after 12 s empties it into
    # NAME.log. That is twice what a helper may be silent.
    write_script stalled <<'SCRIPT'
#!/bin/bash
mkfifo "$1"
exec 8<>"$1" 9<"$1"
yes | dd of="$1" oflag=nonblock iflag=fullblock bs=4096 2>/dev/null
{ sleep 12; grep -vx y >"$1.log"; } <&9 8>&- &
"${@:2}"
echo "$1 $?"
exec 8>&-
wait
SCRIPT
}

teardown_file() { stop_cluster; }

teardown() {
    [[ -z ${FILE_SYSTEM-} ]] || kill "$FILE_SYSTEM"
    reset_step_cluster
}

@test "while stderr is blocked a healthy step still runs, and a refused one still says why" {
    write_script steps <<'SCRIPT'
#!/bin/bash
# With %t in its name, the task itself writes to the file, and not srun.
./stalled srun0 srun --ddp=on --ddp-explain -N2 -n4 -e srun%t touch ran-by-srun &
./stalled run sh -c 'ddp-run -n2 --explain touch ran-by-run 2>run' &
./stalled refused0 srun --ddp=on -N1 -n2 -e refused%t ./torchrun --nproc-per-node=2 train.py &
wait
SCRIPT
    write_script torchrun <<<'#!/bin/sh'
    launch ./steps
    assert_lines 'srun0 0' 'run 0' 'refused0 78'
    [[ -e $CLUSTER_HOME/ran-by-srun && -e $CLUSTER_HOME/ran-by-run ]]
    assert_count "$(cat "$CLUSTER_HOME"/{srun0,run}.log)" '^ddp: ok: ' 2
    assert_matches "$(cat "$CLUSTER_HOME/refused0.log")" '^ddp: error: torchrun'
}

@test "a report on a file system that never answers is given up, and the step ends" {
    local log=$BATS_TEST_TMPDIR/fs.log
    [[ -c /dev/fuse ]] || skip "no /dev/fuse"
    cluster root n1 mkdir /tmp/hung
    "$CLUSTER_COMMAND" root "$CLUSTER" n1 /mnt/src/tests/cluster/programs/hung_fs.py /tmp/hung \
        </dev/null >"$log" 2>&1 3>&- &
    FILE_SYSTEM=$!
    wait_for 30 test -s "$log"
    grep -qx mounted "$log" || { FILE_SYSTEM= && skip "cannot mount FUSE: $(cat "$log")"; }
    cluster plugin-args report=/tmp/hung/%j.json
    run on_host n1 ddp-doctor
    assert_matches "$output" '^problem +settings +report=.* is on FUSE'
    launch srun --ddp=on -N2 "$SHOW" RANK
    assert_lines 0 1
    assert_matches "$stderr" '^ddp: warning: the report could not be written .* it is on FUSE'
    assert_clean

    cluster plugin-args ''
    launch srun --ddp=on --ddp-report=/tmp/hung/r.json -N2 "$SHOW" RANK
    assert_lines 0 1
    assert_matches "$stderr" '^ddp: warning: the report .* use a local folder'
    wait_for 30 job_queue_is_empty
    assert_equal "$(unhealthy_nodes)" ''
}

job_queue_is_empty() {
    [[ -z $(on_cluster squeue -h) ]]
}

@test "a report beyond the limit on file size, or a full stderr, costs only that output" {
    launch sh -c 'ulimit -f 8; exec ddp-run --report=big.json -n24 true 2>&1'
    assert_status 0
    assert_matches "$output" '^ddp: warning: the report .* File too large'
    launch sh -c 'ddp-run -n2 --label sh -c "echo a >&2; sleep 1; echo b >&2" 2>/dev/full'
    assert_status 0
}

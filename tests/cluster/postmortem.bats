#!/usr/bin/env bats
# postmortem.bats - the check after a failed step, and the endings that it must not follow.
#
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    start_cluster --nodes 4 --gpus 1
    write_long_program
    write_prolog
}
setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

JOB=(--no-kill --gres=gpu:1 --ntasks-per-node=1)
EAGER=(-N3 --ddp-spares=1 --ddp-restarts=1 "${JOB[@]}")

@test "a postmortem names the culprit, checks only the step's nodes, and keeps status and files" {
    in_job -N4 --ddp=on --ddp-postmortem=on "${JOB[@]}" <<'SCRIPT'
srun -N2 -n2 -r1 -o output --ddp-report=report.json --task-prolog="$HOME/prolog" \
    sh -c 'echo n3 | tee bad-gpu; exit 7'
SCRIPT
    assert_status 7
    assert_matches "$stderr" '^ddp: the step has failed; checking n\[2-3\] \(20.*Z\)$'
    assert_matches "$stderr" '^ddp: error: GPU .* on n3: '
    assert_matches "$stderr" '^ddp: postmortem: the culprit is n3: rank . on n. exited with status 7; GPU '
    assert_count "$(<"$CLUSTER_HOME/output")" '^n3$' 2
    assert_report .step 0
    assert_json "$CLUSTER_HOME/report.json.1" .verdict fail
    assert_clean
}

@test "a program that exits 1, or 75 like a failed check, blames nobody" {
    in_job -N3 --ddp-spares=1 --ddp-postmortem=on "${JOB[@]}" <<'SCRIPT'
for code in 1 75; do
    srun sh -c "$WHERE; exit $code"
    echo $?
done
SCRIPT
    assert_lines n1:0 n2:0 1 n1:0 n2:0 75
    assert_count "$stderr" '^ddp: postmortem: GPUs and links pass now, after rank . on n. exited with status (1|75) ' 2
    refute_matches "$stderr" '^ddp: (.*the spare|error)'
}

@test "by default no postmortem follows a short step, and none follows one that succeeds" {
    run_batch -N2 --ddp=on --wrap='srun false; srun --ddp-postmortem=on true; srun printenv SLURM_STEP_ID'
    assert_lines 2 2
    assert_nothing_follows
}

# Even a node that has gone bad must not bring a cancelled step back.
ends_quietly() {
    spawn_job "${EAGER[@]}" <<'SCRIPT'
srun --task-prolog="$HOME/prolog" ./long.sh &
echo $! >pid
trap '' TERM HUP
wait $!
SCRIPT
    wait_for 60 tasks_run 2
    echo n2 >"$CLUSTER_HOME/bad-gpu"
    "$@"
    await_spawned
    assert_failed
    assert_count "$output" '^n.:' 2
    assert_nothing_follows
    assert_clean
}

signal_srun() { cluster root login kill "-$1" "$(<"$CLUSTER_HOME/pid")"; }
interrupt_srun() { interrupt_twice "$(<"$CLUSTER_HOME/pid")"; }
cancel_step() { on_cluster scancel "$@" "$(<"$CLUSTER_HOME/running.0")"; }
cancel_job() { on_cluster scancel "$(cut -d. -f1 "$CLUSTER_HOME/running.0")"; }

@test "Ctrl-C and other signals to srun blame nobody and restart nothing" {
    ends_quietly interrupt_srun
    ends_quietly signal_srun TERM
    ends_quietly signal_srun USR1
}

@test "nor does scancel" {
    ends_quietly cancel_step
    ends_quietly cancel_step --ctld --signal=TERM
    ends_quietly cancel_job
}

# Rank 1 fails, and rank 0 is in its grace when the cancel comes. It answers SIGTERM with status 1.
ends_in_grace() {
    spawn_job "${EAGER[@]}" <<'SCRIPT'
srun sh -c "$WHERE"'; echo $SLURM_JOB_ID.$SLURM_STEP_ID >running.$SLURM_PROCID
    test $SLURM_PROCID = 0 || exit 1; trap "exit 1" TERM; sleep 600 & wait $!' &
echo $! >pid
wait $!
SCRIPT
    wait_for 60 grep -q 'failed first' "$SPAWNED_LOG"
    wait_for 60 test -s "$CLUSTER_HOME/running.0"
    "$@"
    await_spawned
    assert_failed
    assert_count "$output" '^n.:' 2
    assert_nothing_follows
}

@test "a cancel during the grace starts nothing again" {
    ends_in_grace signal_srun TERM
    ends_in_grace interrupt_srun
    ends_in_grace cancel_step
    ends_in_grace cancel_step --ctld --signal=TERM
    in_job "${EAGER[@]}" <<<'timeout 4 srun sh -c "$WHERE; test \$SLURM_PROCID = 0 || exit 1; sleep 600"'
    assert_status 124
    assert_count "$output" '^n.:' 2
}

@test "a signal ends a postmortem, with the program's status" {
    spawn_job "${EAGER[@]}" <<'SCRIPT'
printf '#!/bin/sh\ntest ! -e go || { echo >running.$SLURM_PROCID; sleep 600; }\n' >slow
chmod +x slow
srun --task-prolog="$HOME/slow" sh -c 'test $SLURM_PROCID = 1 || exit 0; sleep 1; touch go; exit 4' &
echo $! >pid
wait $!
SCRIPT
    wait_for 60 tasks_run 2
    signal_srun TERM
    await_spawned
    assert_status 4
    refute_matches "$output" '^ddp: .*(postmortem|the spare|again;)'
    assert_clean
}

@test "an option that can do nothing says so" {
    launch srun --ddp-restarts=1 true : true
    assert_matches "$stderr" '^ddp: warning: --ddp-restarts cannot start this step again$'
    launch srun --ddp=on --ddp-postmortem=on false
    assert_status 1
    assert_matches "$stderr" '^ddp: warning: there can be no postmortem'
}

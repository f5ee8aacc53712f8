#!/usr/bin/env bats
# recovery-sites.bats - recovery and ddp-doctor job where Slurm hides things, or its controller is away.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

teardown() { stop_cluster; }

JOB=(-N3 --no-kill --ddp-spares=1 --ddp-restarts=1 --ntasks-per-node=1 '--ddp-timeout=link:2,outage:6')

# recovers_at_site CLUSTER_OPTION...
recovers_at_site() {
    start_cluster --nodes 3 --gpus 1 --conf MessageTimeout=10 "$@"
    write_long_program
    submit_job "${JOB[@]}" <<<'srun ./long.sh && srun hostname; echo "status $?"'
    wait_for 60 tasks_run 2
    run on_cluster ddp-doctor job --timeout=60 "$JOB_ID"
    assert_status 1 # the program only sleeps
    assert_equal "${lines[0]}" "step $(<"$CLUSTER_HOME/running.0") (long.sh): 2 tasks on n[1-2]"
    cluster fault power-off n2
    await_log '^status'
    assert_matches "$output" '^status 0$'
    assert_count "$output" '^n[13](:1)?$' 4
}

@test "under PrivateData=nodes,jobs" {
    recovers_at_site --conf PrivateData=nodes,jobs
}

@test "under enable_stepmgr" {
    require_slurm 24.05
    recovers_at_site --conf SlurmctldParameters=enable_stepmgr --conf PrologFlags=Contain \
        --constrain-devices --conf ProctrackType=proctrack/cgroup
}

@test "under proctrack/cgroup and KillOnBadExit" {
    recovers_at_site --constrain-devices --conf ProctrackType=proctrack/cgroup --conf KillOnBadExit=1
}

# signal_after_failure SIGNAL SRUN_ARG... - rank 1 fails. srun gets the signal while Slurm is ending
# rank 0 for that, so no agent can tell that there was one.
signal_after_failure() {
    rm -f "$CLUSTER_HOME/warned"
    spawn_job "${JOB[@]}" <<SCRIPT
srun ${*:2} ./fail.sh &
echo \$! >pid
wait \$!
SCRIPT
    wait_for 60 test -e "$CLUSTER_HOME/warned"
    cluster root login kill "-$1" "$(<"$CLUSTER_HOME/pid")"
    touch "$CLUSTER_HOME/go"
    await_spawned
}

start_with_slow_kill() {
    start_cluster --nodes 3 --gpus 1 --conf KillOnBadExit=1 --conf KillWait=30
    write_script fail.sh <<'SCRIPT'
#!/bin/sh
echo "$SLURMD_NODENAME:$DDP_RESTART_COUNT"
test "$DDP_RESTART_COUNT" = 0 || exit 0
trap ': >warned' TERM
: >"running.$SLURM_PROCID"
until [ -e go ] || { [ "$SLURM_PROCID" = 1 ] && [ -e running.0 ]; }; do sleep 0.1; done 2>/dev/null
exit 1
SCRIPT
}

@test "under KillOnBadExit, a signal that ends srun just after a failure starts nothing again" {
    start_with_slow_kill
    for signal in TERM HUP; do
        signal_after_failure "$signal"
        assert_failed
        assert_count "$output" '^n.:' 2
        assert_nothing_follows
    done
}

@test "one that srun is told to ignore is no cancel" {
    require_slurm 26.05
    start_with_slow_kill
    signal_after_failure TERM --ignore-signals=TERM
    assert_status 0
    assert_count "$output" '^n.:1$' 2
}

@test "a step that fails while slurmctld is away starts again when it is back" {
    start_cluster --nodes 3 --gpus 1 --conf MessageTimeout=4
    submit_job "${JOB[@]}" --ddp-grace=0 <<'SCRIPT'
srun sh -c "$WHERE"'; test $DDP_RESTART_COUNT = 1 && exit; echo >running.$SLURM_PROCID
    until [ -e go ] && [ $SLURM_PROCID = 1 ]; do sleep 0.1; done; exit 1'
echo "status $?"
SCRIPT
    wait_for 60 tasks_run 2
    controller=$(cluster root login cat /run/slurmctld.pid)
    cluster root login kill -STOP "$controller"
    touch "$CLUSTER_HOME/go"
    await_log 'the step is ended'
    sleep 15 # several times MessageTimeout
    cluster root login kill -CONT "$controller"
    await_log '^status'
    assert_matches "$output" '^status 0$'
    assert_count "$output" '^n[12]:1$' 2
}

@test "spares are refused with --segment" {
    require_slurm 24.05
    start_cluster --nodes 3
    launch sbatch -N3 --segment=1 --ddp-spares=1 --wrap=true
    assert_status 78
    assert_contains "$stderr" 'out of their segments'
}

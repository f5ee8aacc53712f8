#!/usr/bin/env bats
# outages.bats - nodes that are cut off or lose power while the program runs.
#
# The longest outage is set to 6 s here. The long tests keep the default of a minute.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    start_cluster --nodes 4 --gpus 2 --conf MessageTimeout=10
    write_long_program
    # It needs no network, ignores SIGTERM, and notes in one file which attempt is at work.
    write_script writer <<'END'
#!/bin/sh
trap 'touch terminated.$SLURMD_NODENAME' TERM
echo >"running.$SLURM_PROCID"
for _ in $(seq $((DDP_RESTART_COUNT ? 10 : 9999))); do
    echo "$DDP_RESTART_COUNT" >>writes
    test ! -e go || exit 0
    sleep 0.2
done
END
}
setup() {
    require_stand_ins
    rm -f "$CLUSTER_HOME"/{writes,terminated.*}
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

JOB=(--no-kill --ddp-spares=1 --ddp-restarts=2 --gres=gpu:2 --ntasks-per-node=1)
QUICK='--ddp-timeout=link:2,outage:6'

# survives_outage SECONDS FLAG...
survives_outage() {
    submit_job -N3 "${JOB[@]}" "${@:2}" <<<'srun ./writer; echo "status $?"'
    wait_for 60 tasks_run 2
    cut_off n2
    sleep "$1"
    cluster fault heal
    sleep $(($1 / 3 + 4)) # past the time at which it would have been ended
    touch "$CLUSTER_HOME/go"
    await_log '^status'
    assert_matches "$output" '^status 0$'
    assert_equal "$(sort -u "$CLUSTER_HOME/writes")" 0
    refute_matches "$output$(ls "$CLUSTER_HOME")" 'ended|again|terminated'
}

# is_fenced FLAG...
is_fenced() {
    submit_job -N3 "${JOB[@]}" "$@" <<<'srun ./writer; echo "status $?"'
    wait_for 60 tasks_run 2
    cut_off n2
    await_log '^status'
    give_up n2
    assert_matches "$output" '^status 0$'
    assert_takes_over n3 n2 'n2 is dead'
    assert_equal "$(uniq "$CLUSTER_HOME/writes" | xargs)" '0 1'
    [[ -e $CLUSTER_HOME/terminated.n1 && -e $CLUSTER_HOME/terminated.n2 ]]
}

@test "an outage that the program survives ends nothing" {
    survives_outage 5 --ddp-timeout=outage:8
}

@test "a node that stays cut off ends its own tasks before the step starts again" {
    is_fenced "$QUICK"
}

# bats test_tags=long
@test "by default that holds for an outage of 55 s" {
    survives_outage 55
}

# bats test_tags=long
@test "and for one that lasts" {
    is_fenced
}

@test "without a spare, the step starts again when the node is back" {
    submit_job -N3 --ddp-restarts=1 "$QUICK" <<<'srun ./writer; echo "status $?"'
    wait_for 60 tasks_run 3
    cut_off n2
    await_log 'waiting up to'
    cluster fault heal
    await_log '^status'
    assert_matches "$output" '^status 0$'
    assert_equal "$(uniq "$CLUSTER_HOME/writes" | xargs)" '0 1'
}

# loses_power REGEX SRUN_FLAG... - Slurm gives n2 up once the log has that.
loses_power() {
    submit_job -N3 "${JOB[@]}" "$QUICK" <<SCRIPT
srun ${*:2} ./long.sh && srun sh -c 'echo "next on \$SLURMD_NODENAME"'
echo "status \$?"
SCRIPT
    wait_for 60 tasks_run 2
    cluster fault power-off n2
    await_log "$1"
    give_up n2
    await_log '^status'
    assert_matches "$output" '^status 0$'
    assert_count "$output" '^(n[13]:1|next on n[13])$' 4
}

@test "after a power loss both steps run, if Slurm gives the node up before the restart" {
    loses_power '^n2:0' -K
}

@test "or during it" {
    loses_power 'the step has failed' --ddp-watch=off
}

@test "or after it" {
    loses_power '^n3:1'
}

@test "steps that follow a power loss never share a GPU" {
    write_script holder <<'END'
#!/bin/sh
mkdir "gpu.$SLURMD_NODENAME.$CUDA_VISIBLE_DEVICES" || exit
sleep 0.5
rmdir "gpu.$SLURMD_NODENAME.$CUDA_VISIBLE_DEVICES" && echo alone
END
    submit_job -N3 "${JOB[@]}" "$QUICK" <<'SCRIPT'
srun sh -c 'test $DDP_RESTART_COUNT = 1 && exit; echo >running.$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done; exit 1'
echo restarted
until [ -e pid ]; do sleep 0.1; done
for _ in $(seq 9); do srun -N1 -n1 --gres=gpu:1 --exclusive --ddp=off ./holder & done
wait; echo status
SCRIPT
    wait_for 60 tasks_run 2
    cluster fault power-off n2
    touch "$CLUSTER_HOME/go"
    await_log '^restarted'
    give_up n2
    touch "$CLUSTER_HOME/pid"
    await_log '^status'
    assert_count "$output" '^alone$' 9
    refute_contains "$output" mkdir
}

@test "a node whose task has just answered is not called dead while its slurmd is stopped" {
    submit_job -N4 "${JOB[@]}" --ddp-timeout=link:2,outage:20 <<'SCRIPT'
srun sh -c "$WHERE"'; test $DDP_RESTART_COUNT = 1 && exit; echo >running.$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done; exit 1'
echo "status $?"
SCRIPT
    wait_for 60 tasks_run 3
    slurmd=$(cluster root n3 cat /run/spool/n3.pid)
    cluster root n3 kill -STOP "$slurmd"
    touch "$CLUSTER_HOME/go"
    await_log 'the step has failed'
    sleep 8
    cluster root n3 kill -CONT "$slurmd"
    await_log '^status'
    assert_count "$output" '^n[123]:1$' 3
    refute_matches "$output" 'dead|culprit'
}

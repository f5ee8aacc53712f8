#!/usr/bin/env bats
# restarts.bats - spares for nodes that die, and for GPUs that fail in the middle of a run.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    start_cluster --nodes 5 --gpus 1 --conf MessageTimeout=10
    write_long_program
    write_prolog
}
setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

JOB=(--no-kill --gres=gpu:1 --ntasks-per-node=1 '--ddp-timeout=link:2,outage:6')

@test "a node that is dead at launch is replaced, whether or not Slurm knows, and a dead spare is passed over" {
    spawn_job -N5 --ddp-spares=3 "${JOB[@]}" <<'SCRIPT'
echo >running.0
until [ -e go ]; do sleep 0.1; done
srun sh -c "$WHERE"
SCRIPT
    wait_for 60 tasks_run 1
    cluster fault power-off n1
    give_up n1
    cluster fault power-off n2
    cluster fault power-off n3
    touch "$CLUSTER_HOME/go"
    await_spawned
    assert_status 0
    assert_takes_over n4 n1 'Slurm has found it dead'
    assert_takes_over n5 n2 ''
    assert_count "$output" '^n[45]:0$' 2
}

@test "a step that waits for a node which Slurm then gives up starts on the spare" {
    spawn_job -N3 --ddp-spares=1 "${JOB[@]}" <<'SCRIPT'
srun --ddp-watch=off ./long.sh &
until [ -e running.1 ]; do sleep 0.1; done
srun -vv sh -c "$WHERE"
SCRIPT
    wait_for 60 grep -q 'srun: debug: *requesting job' "$SPAWNED_LOG"
    cluster fault power-off n2
    give_up n2
    await_spawned
    assert_status 0
    assert_takes_over n3 n2 'Slurm has found it dead'
    assert_matches "$output" '^n3:0$'
}

@test "after node_dead in mid-run, the step starts again under the same process ID" {
    spawn_job -N3 --ddp-spares=1 --ddp-restarts=1 "${JOB[@]}" <<'SCRIPT'
srun -o output sh -c 'test $DDP_RESTART_COUNT = 0 || trap "echo signalled; exit 0" USR1
    echo $DDP_RESTART_COUNT | tee running.$SLURMD_NODENAME.$DDP_RESTART_COUNT
    while :; do sleep 0.1; done' &
until [ "$(cat running.*.1 2>/dev/null | wc -l)" = 2 ]; do sleep 0.1; done
kill -USR1 $!
wait $! && srun -n2 sh -c "$WHERE"
SCRIPT
    wait_for 60 tasks_run 2
    cluster fault power-off n2
    give_up n2
    await_spawned
    assert_status 0
    assert_takes_over n3 n2 'n2 is dead'
    refute_contains "$output" 'failed first'
    assert_count "$output" '^n[13]:0$' 2
    assert_equal "$(grep -Ex '[01]|signalled' "$CLUSTER_HOME/output" | xargs)" '0 0 1 1 signalled signalled'
}

@test "under the user's --wait, a dead node is replaced before Slurm knows of it" {
    spawn_job -N3 --ddp-spares=1 --ddp-restarts=1 "${JOB[@]}" <<'SCRIPT'
srun --wait=3 sh -c "$WHERE"'
    test $DDP_RESTART_COUNT = 0 || { until [ -e pid ]; do sleep 0.1; done; exit 0; }
    echo >running.$SLURM_PROCID
    until [ -e go ]; do sleep 0.1; done
    exit 1'
SCRIPT
    wait_for 60 tasks_run 2
    cluster fault power-off n2
    touch "$CLUSTER_HOME/go"
    wait_for 100 grep -qx n3:1 "$SPAWNED_LOG"
    give_up n2
    wait_for 60 grep -q '^salloc: .*Node failure' "$SPAWNED_LOG"
    touch "$CLUSTER_HOME/pid"
    await_spawned
    assert_status 0
    assert_takes_over n3 n2 'n2 is dead: its slurmd does not answer'
    refute_matches "$output" '^srun: .*Node failure'
}

@test "a lost node's tasks do not count as done" {
    spawn_job -N2 --ddp-spares=1 --ddp-restarts=1 "${JOB[@]}" <<<'srun ./long.sh'
    wait_for 60 tasks_run 1
    cluster fault power-off n1
    give_up n1
    await_spawned
    assert_status 0
    assert_matches "$output" '^n2:1$'
}

@test "a GPU that goes bad in mid-run is replaced, as often as --ddp-restarts allows" {
    in_job -N5 --ddp-spares=2 --ddp-restarts=1 "${JOB[@]}" <<'SCRIPT'
srun --task-prolog="$HOME/prolog" sh -c "$WHERE"'
    test $SLURM_PROCID = 1 || exit 0
    echo $SLURMD_NODENAME >bad-gpu
    exit 3'
SCRIPT
    assert_status 3
    assert_equal "$(sort <<<"$output" | xargs)" 'n1:0 n1:1 n2:0 n3:0 n3:1 n4:1'
    assert_takes_over n4 n2 GPU
    assert_matches "$stderr" '^ddp: summary: the step failed after 2 attempts, with 1 spare used: rank 1 on n3 exited with status 3; GPU .*--ddp-restarts allows '
}

@test "a spare tells which of two nodes has the bad link, and takes its place" {
    spawn_job -N3 --ddp-spares=1 --ddp-restarts=1 "${JOB[@]}" <<'SCRIPT'
srun sh -c "$WHERE"'; test $DDP_RESTART_COUNT = 1 && exit
    echo >running.$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done; exit 1'
SCRIPT
    wait_for 60 tasks_run 2
    cluster fault drop-large n2
    touch "$CLUSTER_HOME/go"
    await_spawned
    assert_status 0
    assert_takes_over n3 n2 'large packets'
}

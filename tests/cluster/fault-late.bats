#!/usr/bin/env bats
# Tasks that come late or never, and what --ddp-on-fail makes of a failure.

# shellcheck disable=SC2154 # "run" sets stderr.

load helpers
load faults

setup_file() { start_fault_cluster --nodes 5 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "a late task's node is named, and the step goes on when it comes" {
    for late in 'n1 LATE_RANKS=,0,' 'n3 LATE_RANKS=,5,' 'n5 LATE_NODE=n5'; do
        spawn_step "${late#* }" -N5 --ntasks-per-node=2
        wait_for 30 step_has_printed "^ddp: waiting for .* on ${late% *} to arrive"
        let_late_tasks_come
        await_spawned
        assert_status 0
        assert_count "$output" '^ddp: waiting' 1
        assert_count "$output" '^ran$' 10
    done
}

@test "a task that never comes ends the step at the timeout" {
    for rank in 0 4 5 9; do
        step "LATE_RANKS=,$rank," -N5 --ntasks-per-node=2 --ddp-timeout=4
        assert_refused "on n$((rank / 2 + 1)) did not arrive within 4 s"
        assert_blames "n$((rank / 2 + 1))"
        assert_report .verdict fail
        assert_clean
    done
}

@test "on one node too, whichever task it is" {
    for rank in 0 2; do
        step "LATE_RANKS=,$rank," -N1 -n3 --ddp-timeout=3
        assert_refused "rank $rank on n1 did not arrive"
        assert_clean
    done
}

@test "without PMIx, and without --kill-on-bad-exit, such a step still ends" {
    for kill in --kill-on-bad-exit=1 --kill-on-bad-exit=0; do
        step LATE_RANKS=,2, -N3 --mpi=none --ddp-timeout=3 "$kill"
        assert_failed
        assert_count "$output" '^ddp: error: tasks on n3 did not arrive' 1
        assert_clean
    done
}

@test "max_timeout caps what a user asks for" {
    cluster plugin-args max_timeout=3
    add_late_plugin
    step LATE_RANKS=,1, -N2 --ddp-timeout=600
    assert_refused 'within 3 s'
}

@test "--ddp-on-fail=warn runs the program with the right variables" {
    cluster fault corrupt n2
    # shellcheck disable=SC2016
    run --separate-stderr on_cluster srun -Q --ddp=on --ddp-on-fail=warn -w 'n[1-3]' \
        sh -c 'echo $RANK/$WORLD_SIZE $MASTER_ADDR; echo $MASTER_PORT >port.$RANK'
    assert_status 0
    assert_equal "$(sort <<<"$output")" $'0/3 n1\n1/3 n1\n2/3 n1'
    assert_count "$(sort -u "$CLUSTER_HOME"/port.*)" '^[0-9]+$' 1
    assert_matches "$stderr" '^ddp: error: n2 corrupts data'
    assert_contains "$stderr" 'runs all the same'
}

@test "so does a node that could not even reach rank 0" {
    cluster fault firewall n3 25000-29399
    # shellcheck disable=SC2016
    run --separate-stderr on_cluster srun -Q --ddp=on --ddp-on-fail=warn -w 'n[1-3]' \
        sh -c 'echo $RANK $NODE_RANK; echo $MASTER_PORT >port.$RANK'
    assert_status 0
    assert_equal "$(sort <<<"$output")" $'0 0\n1 1\n2 2'
    assert_matches "$stderr" '^ddp: error: n3 cannot reach rank 0'
    assert_count "$(sort -u "$CLUSTER_HOME"/port.*)" '^[0-9]+$' 1
}

@test "findings go to slurmd's log, marked as the job's word" {
    cluster fault corrupt n3
    step -N3
    assert_matches "$(cluster log n1)" "ddp: reported by the user's job [0-9]+\.0 .*error: node_corrupt: n3"
}

write_job() {
    write_script job.sh <<'SCRIPT'
#!/bin/sh
#SBATCH --ddp=on --ddp-on-fail=requeue --requeue
export LD_LIBRARY_PATH=/mnt/sim
srun sh -c 'echo trained on $SLURMD_NODENAME'
SCRIPT
}

@test "--ddp-on-fail=requeue finishes the job on healthy nodes" {
    write_job
    cluster fault corrupt n2
    run_batch -N3 --exclude=n5 job.sh
    assert_status 0
    assert_equal "$(sort <<<"$output")" $'trained on n1\ntrained on n3\ntrained on n4'
    assert_matches "$stderr" 'requeuing job [0-9]+ with --exclude=n\[2,5\]'
    assert_clean
}

@test "it requeues at most twice" {
    write_job
    run_batch -N1 --gres=gpu:1 --export=ALL,DDP_SIM_FAULTS=flip_kernel job.sh
    assert_status 75
    assert_count "$stderr" '^ddp: +requeuing job' 2
    assert_contains "$stderr" 'not requeuing the job: it has been restarted twice already'
}

@test "it does not requeue without a node to exclude, or outside a batch job" {
    write_job
    cluster fault corrupt n2
    run_batch -N2 job.sh
    assert_status 75
    assert_contains "$stderr" 'not requeuing the job: there is no further node to exclude'
    step -N3 --ddp-on-fail=requeue
    assert_status 75
    assert_contains "$output" 'only a batch job can be requeued'
}

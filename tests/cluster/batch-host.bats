#!/usr/bin/env bats
# batch-host.bats - a job whose script runs on a node that is bad, dies or is cut off.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    start_cluster --nodes 4 --gpus 1 --conf MessageTimeout=10
    write_prolog
}
setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

JOB=(-N3 --no-kill --ddp-spares=1 --ddp-restarts=2 --ddp-grace=0 --gres=gpu:1 --ntasks-per-node=1
    '--ddp-timeout=link:2,outage:6')

@test "a script never sees a node that is bad from the start, whatever it launches with" {
    echo 'srun hostname' | write_script other.sh
    job_script <<<'echo $(scontrol show hostnames) $SLURM_NNODES $SLURM_TASKS_PER_NODE; eval ". ./oth""er.sh"'
    run_batch "${JOB[@]}" --export="ALL,$STAND_INS,DDP_SIM_FAULTS=flip_kernel@n1" job.sh
    assert_lines 'n2 n3 2 1(x2)' n2 n3
    assert_takes_over n3 n1 GPU
    refute_contains "$stderr" 'earlier steps'
}

@test "the first check names a spare that is bad, and a job with too few good nodes does not begin" {
    run_batch "${JOB[@]}" --export="ALL,$STAND_INS,DDP_SIM_FAULTS=flip_kernel@n3" --wrap='srun hostname'
    assert_lines n1 n2
    assert_matches "$stderr" '^ddp: error: GPU .* on n3: '
    assert_matches "$stderr" '^ddp: warning: n3 cannot serve as a spare; the job has 0 left '
    DDP_SIM_FAULTS=flip_kernel@n2,flip_kernel@n3
    job_script <<<'echo began'
    JOB_ID=$(on_cluster env "$STAND_INS" DDP_SIM_FAULTS="$DDP_SIM_FAULTS" sbatch --parsable -o log "${JOB[@]}" job.sh)
    LOG=$CLUSTER_HOME/log await_log 'submit the job again with --exclude=n\[2-3\]'
    wait_for 60 job_has_ended "$JOB_ID"
    refute_contains "$(<"$CLUSTER_HOME/log")" began
}

@test "the address of a head that is replaced follows rank 0, and its name in a path stays" {
    write_script show <<'END'
#!/bin/sh
test "$DDP_RESTART_COUNT" = 1 || { echo n1 >bad-gpu; exit 1; }
test "$SLURM_PROCID" = 1 || echo "$SLURMD_NODENAME: $* $HEAD_IP $OUT"
END
    job_script <<'SCRIPT'
head=$(scontrol show hostnames | head -n1)
export HEAD_IP=$(srun -N1 -n1 -w "$head" hostname --ip-address) OUT=runs/$head/
srun --task-prolog="$HOME/prolog" bash -c "./show --rdzv_endpoint $HEAD_IP:29500 \"\$@\"" - --master_addr "$(hostname)" "$OUT"
SCRIPT
    run_batch "${JOB[@]}" --export="ALL,$STAND_INS" job.sh
    assert_lines 'n2: --rdzv_endpoint 10.77.0.2:29500 --master_addr n2 runs/n1/ 10.77.0.2 runs/n1/'
    assert_matches "$stderr" '^ddp:   the command line has n1 as an address, which becomes n2$'
    assert_matches "$stderr" '^ddp:   HEAD_IP has 10.77.0.1 as an address, which becomes 10.77.0.2$'
    assert_matches "$stderr" "^ddp:   the job's earlier steps did not run on n3"
}

submit_waiter() {
    submit_job "${JOB[@]}" --requeue --open-mode=append <<'SCRIPT'
srun sh -c 'test -z "$SLURM_RESTART_COUNT" || exit 0; echo >running.$SLURM_PROCID; exec sleep 600'
echo "status $? in run ${SLURM_RESTART_COUNT:-0}"
SCRIPT
    wait_for 60 tasks_run 2
}

@test "a job whose batch host loses power is requeued, and says why" {
    submit_waiter
    cluster fault power-off n1
    give_up n1
    await_log '^status 0 in run 1'
    assert_matches "$output" '^ddp: this job was requeued to leave out n1: the batch host was lost'
}

@test "so is one whose batch host is cut off from the other nodes, which are not blamed" {
    submit_waiter
    cluster fault cut n1 n2
    cluster fault cut n1 n3
    await_log '^status 0 in run 1'
    assert_matches "$output" '^ddp: this job was requeued to leave out n1: the batch host was cut off'
    refute_matches "$output" 'culprit|is dead|the spare'
}

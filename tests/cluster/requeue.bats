#!/usr/bin/env bats
# requeue.bats - a job is requeued only if it can start again, and then says why it was.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() {
    start_cluster --nodes 3 --gpus 1 --conf 'PartitionName=pair Nodes=n[1-2]'
    cluster root login scontrol update 'NodeName=n[1-2]' AvailableFeatures=fast ActiveFeatures=fast
    write_script job.sh <<'SCRIPT'
#!/bin/sh
#SBATCH --ddp=on --ddp-on-fail=requeue --requeue -N2 --gres=gpu:1
export LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_kernel@n2
srun true && srun true
SCRIPT
}

setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

assert_not_requeued() {
    assert_status 75
    assert_matches "$stderr" "^ddp: +not requeuing the job: it could not start again: without $1,"
}

@test "a job is not requeued if its partition, its features or its own exclusions leave too few nodes" {
    run_batch -p pair job.sh
    assert_not_requeued n2
    run_batch -C fast job.sh
    assert_not_requeued n2
    run_batch -x n3 job.sh
    assert_not_requeued 'n\[2-3\]'
}

@test "where Slurm takes no question from a compute node, the partition's nodes are counted" {
    cluster root login scontrol update PartitionName=pair AllocNodes=login
    run_batch -p pair job.sh
    assert_not_requeued n2
}

@test "the restarted job says once why it was requeued, though its log was truncated" {
    run_batch --open-mode=truncate job.sh
    assert_status 0
    refute_contains "$stderr" 'requeuing job'
    assert_count "$stderr" '^ddp: this job was requeued to leave out n2: .*GPU' 1
    refute_contains "$(on_cluster scontrol show job "$JOB_ID")" Comment=
    assert_equal "$(find "$CLUSTER_HOME" -name '.ddp-*')" ''
}

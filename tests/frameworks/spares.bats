#!/usr/bin/env bats
# Real programs on a spare, and the cases of recovery that take minutes.
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

# bats file_tags=long

load examples

setup_file() {
    start_with_examples --nodes 4 --gpus 1 --conf PreemptType=preempt/partition_prio \
        --conf PreemptMode=CANCEL --conf 'PartitionName=low Nodes=ALL PriorityTier=0 GraceTime=30'
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

SMALL=(--ntasks-per-node=1 --gpus-per-node=1)
BAD_BATCH_HOST=--export=ALL,LD_LIBRARY_PATH=/mnt/sim,DDP_SIM_FAULTS=flip_kernel@n1

# submit SBATCH_ARG... - sets JOB_ID. await_job then sets $output to all that the job wrote.
submit() {
    JOB_ID=$(on_cluster sbatch --parsable "$@")
}

await_job() {
    wait_for "$DDP_TIMEOUT" job_has_ended "$JOB_ID"
    output=$(<"$CLUSTER_HOME/slurm-$JOB_ID.out")
}

script_has_ended() {
    grep -q '^rank 1 of' "$CLUSTER_HOME/slurm-$JOB_ID.out"
}

@test "PyTorch survives a bad batch host and then a dead node, and ends with the same weights" {
    local undisturbed
    run_gpu_batch "${SMALL[@]}" spares.sbatch
    assert_world "$output" n1 n2
    undisturbed=$(grep -o 'weights.*' <<<"$output")

    submit "$BAD_BATCH_HOST" "${SMALL[@]}" --ddp-grace=5 --ddp-timeout=outage:10 spares.sbatch --pause=0.3
    wait_for "$DDP_TIMEOUT" test -e "$CLUSTER_HOME/checkpoint-$JOB_ID.pt"
    cluster fault power-off n2
    wait_for "$DDP_TIMEOUT" script_has_ended || fail "$(<"$CLUSTER_HOME/slurm-$JOB_ID.out")"
    cluster fault heal
    await_job
    assert_matches "$output" '^ddp: the spare n3 takes the place of n1: GPU '
    assert_matches "$output" '^ddp: the spare n4 takes the place of n2: .*n2 is dead: its slurmd '
    assert_matches "$output" '^resuming at step (5|10|15|20|25)$'
    assert_world "$output" n3 n4
    assert_equal "$(grep -o 'weights.*' <<<"$output")" "$undisturbed"
    assert_clean
}

on_a_spare() {
    run_batch "$BAD_BATCH_HOST" -N3 --ddp-spares=1 --no-kill "${SMALL[@]}" "$@"
    assert_status 0
    assert_matches "$stderr" '^ddp: the spare n3 takes the place of n1: '
}

@test "Lightning, JAX and a bare torchrun each run on a spare" {
    local script
    for script in lightning jax torchrun; do
        on_a_spare "$script.sbatch"
        assert_world "$output" n2 n3
    done
}

@test "an MPI program runs on a spare" {
    require_pmix
    mpicc -o "$CLUSTER_HOME/mpi_sum" "$DDP_SOURCE/tests/cluster/programs/mpi_sum.c"
    chmod 755 "$CLUSTER_HOME/mpi_sum"
    on_a_spare --wrap='OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp srun --mpi=pmix ./mpi_sum'
    assert_equal "$output" '2 ranks sum to 1'
}

@test "a job whose spares have run out is requeued without any of its bad nodes" {
    run_batch -N2 --ddp-spares=1 --no-kill --requeue --ddp-on-fail=requeue "${SMALL[@]}" \
        --wrap='LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_kernel@n1,flip_kernel@n2 srun hostname'
    assert_equal "$status $output" '0 n3'
    assert_matches "$stderr" '^ddp: +requeuing job [0-9]+ with --exclude=n\[1-2\]$'
    assert_matches "$stderr" '^ddp: this job was requeued to leave out n\[1-2\]: GPU '
}

STUBBORN='trap "" TERM; srun "$@" sh -c "trap \"exit 1\" TERM; touch running.$SLURM_JOB_ID; sleep 600 & wait"'

@test "time limits and preemption start no postmortem; by default, a long step that fails does" {
    local jobs=() eager=(-N2 --ddp-spares=1 --ddp-restarts=1 --no-kill)
    printf '#!/bin/sh\n%s\n' "$STUBBORN" | write_script stubborn
    submit "${eager[@]}" --time=1 stubborn && jobs+=("$JOB_ID")
    submit "${eager[@]}" stubborn --time=1 && jobs+=("$JOB_ID")
    run_batch -N2 --ddp=on --wrap='srun sh -c "sleep 62; exit 9"'
    assert_status 9
    assert_matches "$stderr" '^ddp: postmortem: the nodes and links pass now, '
    for JOB_ID in "${jobs[@]}"; do
        await_job
        assert_contains "$output" 'TIME LIMIT'
    done

    submit "${eager[@]}" --partition=low stubborn && jobs+=("$JOB_ID")
    wait_for 60 test -e "$CLUSTER_HOME/running.$JOB_ID"
    on_cluster srun -Q -N4 --exclusive true
    for JOB_ID in "${jobs[@]}"; do
        await_job
        refute_matches "$output" '^ddp: .*(checking|postmortem|spare n)'
    done
}

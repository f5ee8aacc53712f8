#!/usr/bin/env bats
# spares.bats - a spare takes the place of a node that fails the check.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() { start_cluster --nodes 6 --gpus 1; }
setup() { require_stand_ins; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

JOB=(--no-kill --gres=gpu:1 --ntasks-per-node=1)

@test "a script, a shell and their tasks see a job without its spares" {
    local seen='2 2 4 4 n[1-2] n[1-2] 2(x2) 2(x2)'
    write_script see.sh <<'SCRIPT'
#!/bin/sh
echo "$SLURM_JOB_NUM_NODES $SLURM_NNODES $SLURM_NTASKS $SLURM_NPROCS $SLURM_JOB_NODELIST" \
    "$SLURM_NODELIST $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE"
test "${SLURM_STEP_ID:--1}" -ge 0 || srun ./see.sh
SCRIPT
    run_batch -N4 --ntasks-per-node=2 --ddp-spares=2 --no-kill --export=NONE see.sh
    assert_lines "$seen" "$seen" "$seen" "$seen" "$seen"
    assert_healthy
    launch salloc -Q -N3 --ntasks-per-node=2 --ddp-spares=1 --no-kill ./see.sh
    assert_lines "$seen" "$seen" "$seen" "$seen" "$seen"
}

@test "totals of tasks and GPUs give a spare its share, whether or not they count it" {
    local totals
    job_script <<'SCRIPT'
echo "$SLURM_NTASKS $SLURM_TASKS_PER_NODE ${SLURM_GPUS:-2}"
LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_kernel@n2 srun sh -c "$WHERE"
SCRIPT
    for totals in '-n4 --gpus=2' '-n6 --gpus=3' '-N3-4 -n4 --gres=gpu:1' '-n4 --ntasks-per-node=2 --gres=gpu:1'; do
        # shellcheck disable=SC2086 # Several flags.
        run_batch -N3 $totals --ddp-spares=1 --no-kill job.sh
        assert_lines '4 2(x2) 2' n1:0 n1:0 n3:0 n3:0
        assert_takes_over n3 n2 GPU
    done
    printf '#!/bin/sh\n#SBATCH --ddp-spares=1 --nodes 4 --ntasks=3 --no-kill\nsrun hostname\n' | write_script three.sh
    run_batch three.sh
    assert_lines n1 n2 n3
    launch salloc -Q -N4 --ntasks=3 --ddp-spares=1 --no-kill srun hostname
    assert_lines n1 n2 n3
    run_batch -N2 -n2 --ntasks-per-node=2 --ddp-spares=1 --no-kill --wrap='printenv SLURM_NTASKS'
    assert_lines 2
    launch salloc -Q -N3 -n4 --gpus=2 --ddp-spares=1 --no-kill ./job.sh
    assert_lines '4 2(x2) 2' n1:0 n1:0 n3:0 n3:0
}

@test "a spare replaces the batch host, MASTER_ADDR moves, and later steps and files keep up" {
    job_script <<'SCRIPT'
export DDP_SIM_FAULTS=flip_kernel@n1 LD_LIBRARY_PATH=/mnt/sim
export MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -1)
srun -e errors --ddp-report=report.json sh -c "$WHERE"' $MASTER_ADDR $SLURM_JOB_NODELIST'
srun --ddp=off -N1 -n1 printenv SLURMD_NODENAME
srun -r2 -N1 -n1 --ddp=off printenv SLURMD_NODENAME
srun printenv SLURMD_NODENAME
SCRIPT
    run_batch -N4 --ddp-spares=1 "${JOB[@]}" job.sh
    assert_lines {n2,n3,n4}':0 n2 n[2-4]' n4 n3 n2 n3 n4
    assert_takes_over n4 n1 GPU
    refute_contains "$stderr$(<"$CLUSTER_HOME/errors")" --exclude
    assert_count "$(<"$CLUSTER_HOME/errors")" '^ddp: (error|ok): ' 2
    assert_report '[.verdict, [.nodes[].name]]' '["pass",["n2","n3","n4"]]'
    assert_json "$CLUSTER_HOME"/report.json.[12] .verdict fail
    refute_contains "$(on_cluster scontrol show job "$JOB_ID")" Comment=
    assert_clean
}

@test "two steps at once, started on different hosts, take different spares" {
    job_script <<'SCRIPT'
export DDP_SIM_FAULTS=flip_kernel@n2,flip_kernel@n4 LD_LIBRARY_PATH=/mnt/sim
srun -N2 -n2 -r0 sh -c "$WHERE" &
srun -N1 -n1 -w n3 --overlap --ddp=off srun -N2 -n2 -r2 --overlap --ddp=on sh -c "$WHERE"
wait
SCRIPT
    run_batch -N6 --ddp-spares=2 "${JOB[@]}" job.sh
    assert_lines n1:0 n3:0 n5:0 n6:0
    assert_takes_over 'n[56]' n2 GPU
    assert_takes_over 'n[56]' n4 GPU
}

@test "steps on parts of the job run side by side, and leave the spare alone" {
    in_job -N4 --ddp-spares=1 "${JOB[@]}" <<'SCRIPT'
for _ in 1 2 3; do
    srun -N1 -n1 sh -c 'echo >running.$SLURMD_NODENAME; until [ -e go ]; do sleep 0.1; done' &
    until [ "$(squeue -hs | wc -l)" -gt $((steps + 0)) ]; do sleep 0.1; done
    steps=$((steps + 1))
done
srun -N1 -n1 --overlap --ddp=off sh -c 'test $SLURMD_NODENAME != n4' && touch go
wait
ls running.*
SCRIPT
    assert_lines running.n{1,2,3}
}

@test "a bad spare is replaced too; when none is left, --ddp-on-fail applies" {
    in_job -N4 --ddp-spares=2 "${JOB[@]}" <<'SCRIPT'
DDP_SIM_FAULTS=flip_kernel@n2,flip_kernel@n3 srun sh -c "$WHERE"
DDP_SIM_FAULTS=flip_kernel@n4 srun --ddp-check=full sh -c "$WHERE"
echo $?
DDP_SIM_FAULTS=flip_kernel@n4 srun --ddp-on-fail=warn sh -c "$WHERE"
SCRIPT
    assert_lines n1:0 n4:0 75 n1:0 n4:0
    assert_takes_over n3 n2 GPU
    assert_takes_over n4 n3 GPU
    assert_count "$stderr" '^ddp: error: no spare can take the place of n4: the job has none left ' 2
    assert_count "$stderr" '^ddp:   submit the job again with --exclude=n\[2-4\]$' 2
}

@test "two bad nodes at once take two spares, or none if there is only one" {
    local faults=DDP_SIM_FAULTS=flip_kernel@n1,flip_kernel@n3
    launch "$STAND_INS" "$faults" salloc -Q -N5 --ddp-spares=2 "${JOB[@]}" srun sh -c "$WHERE"
    assert_lines n2:0 n4:0 n5:0
    assert_matches "$stderr" '^ddp: the spares n\[4-5\] take the place of n\[1,3\]: '
    launch "$STAND_INS" "$faults" salloc -Q -N4 --ddp-spares=1 "${JOB[@]}" srun true
    assert_status 75
    assert_matches "$stderr" '^ddp: error: no spare can take the place of n\[1,3\]: the job has only 1 left '
}

@test "a step that asks for the bad node keeps its spare unused" {
    in_job -N3 --ddp-spares=1 "${JOB[@]}" <<'SCRIPT'
export DDP_SIM_FAULTS=flip_kernel@n1
srun -w n1 true; echo $?
srun sh -c "$WHERE" /data/n1/
srun -N3 -n3 true; echo $?
SCRIPT
    assert_lines 75 n2:0 n3:0 78
    assert_matches "$stderr" '^ddp: error: no spare can take the place of n1: .* with --nodelist'
    assert_matches "$stderr" '^ddp: error: the step asks for 3 nodes, and the job has 2'
}

refused() {
    launch "${@:2}"
    assert_status 78
    assert_matches "$stderr" "^ddp:   .*$1"
}

@test "a request that cannot work is refused at once, with its cure" {
    printf '#!/bin/sh\n#SBATCH -w n[1-3] -N3 --ddp-spares=1\n' | write_script named.sh
    refused 'leave out --nodelist' sbatch named.sh
    refused --nodes=4 sbatch -N2 --ddp-spares=2 --wrap=true
    refused --nodes=2 salloc --ddp-spares=1 true
    refused --ntasks-per-node sbatch -N3 -n7 --ddp-spares=1 --wrap=true
    refused --gpus-per-node sbatch -N3 --gpus=5 --ddp-spares=1 --wrap=true
    refused 'add --gpus-per-node' sbatch -N3 -n3 --ntasks-per-gpu=1 --ddp-spares=1 --wrap=true
    refused 'each component' sbatch -N2 --ddp-spares=1 : -N1 --wrap=true
    refused 'sbatch or salloc' srun -N2 --ddp-spares=1 true
    assert_clean
}

@test "a job without --no-kill is warned, and the jobs that it submits get no spares" {
    run_batch -N2 --ddp-spares=1 --wrap='sbatch --test-only -N1 --wrap=true'
    assert_status 0
    assert_matches "$stderr" '^ddp:   submit it with --no-kill$'
    launch salloc -Q -N2 --ddp-spares=1 --ddp-ignore=spares_without_no_kill true
    assert_silent
}

@test "a site's default applies to the jobs that ask for --ddp and can have spares" {
    cluster plugin-args spares=1
    launch salloc -Q -N2 --no-kill --ddp=on printenv SLURM_NNODES
    assert_lines 1
    launch salloc -Q -N2 printenv SLURM_NNODES
    assert_lines 2
    run_batch -N2 -w 'n[1-2]' --ddp=on --wrap='printenv SLURM_NNODES'
    assert_lines 2
}

#!/usr/bin/env bats
# shapes.bats - which variables each shape of launch gets, and the advice on common mistakes.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

# Only a launcher's name and flags matter here, so these show variables in its place.
setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 8
    write_script torchrun <<EOF
#!/bin/sh
exec $SHOW RANK NODE_RANK PET_NODE_RANK PET_NNODES PET_NPROC_PER_NODE PET_MASTER_ADDR
EOF
    write_script train.py <<'EOF'
#!/usr/bin/env python3
import os
print(*(os.environ.get(name, "-") for name in ("RANK", "NODE_RANK", "MASTER_ADDR")))
EOF
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# The shapes do not depend on the checks, so most tests leave them out.
step() {
    launch "$STAND_INS" srun --ddp=on --ddp-check=off "$@"
}

@test "one task for two GPUs is no rank, and is warned with both cures" {
    step -c2 --gres=gpu:2 ./train.py
    assert_lines '- 0 n1'
    assert_count "$stderr" '^ddp: warning: the one task on n1 holds 2 GPUs' 1
    assert_matches "$stderr" '^ddp: .*--ntasks-per-node=2.*ddp-run'
    step -N1 --ntasks-per-node=2 --gres=gpu:2 "$MEET"
    assert_lines 'world of 2'
    assert_healthy
}

@test "a shell script that holds a node's GPUs is trusted to start the ranks" {
    step -N2 -c2 --gres=gpu:2 "$SHOW" RANK NODE_RANK NNODES MASTER_ADDR SLURM_NTASKS_PER_NODE \
        DDP_GPU_OFFSET DDP_GPU_TOTAL
    assert_lines '- 0 2 n1 1 0 4' '- 1 2 n1 1 2 4'
    assert_healthy
}

@test "a task that is no rank keeps the user's own RANK" {
    launch "$STAND_INS" RANK=5 srun --ddp=on --ddp-check=off -c2 --gres=gpu:2 "$SHOW" RANK
    assert_lines 5
}

@test "a bare torchrun is told where to meet" {
    step -N2 -c4 --gres=gpu:4 ./torchrun train.py
    assert_lines '- 0 0 2 4 n1' '- 1 1 2 4 n1'
    assert_healthy
}

@test "a torchrun with rendezvous flags of its own is not" {
    step -N2 -c2 --gres=gpu:2 ./torchrun --standalone --nproc-per-node=2 train.py
    assert_lines '- 0 - - - -' '- 1 - - - -'
    assert_count "$stderr" '^ddp: warning: torchrun is told --standalone' 1
}

@test "a launcher started once for each GPU is refused" {
    step -N2 --ntasks-per-node=4 --gres=gpu:4 ./torchrun --nproc-per-node=4 train.py
    assert_status 78
    assert_count "$stderr" '^ddp: error:' 1
    assert_contains "$stderr" --ntasks-per-node=1
    assert_equal "$output" ''
    assert_clean
}

@test "an accidental 3 + 1 layout is refused" {
    step -N2 -n4 --gres=gpu:2 "$SHOW" RANK
    assert_status 78
    assert_count "$stderr" '^ddp: error: Slurm put 3 tasks on the 2 GPUs of n1' 1
    assert_contains "$stderr" 'run with --ntasks-per-node=2'
    assert_equal "$output" ''
    assert_clean
}

@test "5 + 3 ranks run, with each node's own count and a warning" {
    step -N2 -n8 -m plane=5 -c3 --gpus-per-task=1 "$SHOW" RANK LOCAL_RANK LOCAL_WORLD_SIZE SLURM_NTASKS_PER_NODE
    assert_lines '0 0 5 -' '1 1 5 -' '2 2 5 -' '3 3 5 -' '4 4 5 -' '5 0 3 -' '6 1 3 -' '7 2 3 -'
    assert_count "$stderr" '^ddp: warning: n1 has 5 ranks and n2 has 3.*equal nodes' 1
    step -N2 -n3 --ntasks-per-node=2 "$SHOW" LOCAL_WORLD_SIZE SLURM_NTASKS_PER_NODE
    assert_lines '2 -' '2 -' '1 -'
}

@test "SLURM_NTASKS_PER_NODE is the step's, not the job's" {
    launch salloc --ddp=on -N2 --ntasks-per-node=4 srun -N1 -n2 "$SHOW" SLURM_NTASKS_PER_NODE
    assert_lines 2 2
}

@test "submitit gets neither the master nor the ranks" {
    launch SUBMITIT_EXECUTOR=slurm srun --ddp=on -N2 "$SHOW" RANK MASTER_ADDR MASTER_PORT NODE_RANK
    assert_lines '- - - 0' '- - - 1'
    assert_healthy
}

@test "--ddp-env overrides the shape" {
    step --ddp-env=ranks -N2 -c2 --gres=gpu:2 ./train.py
    assert_lines '0 0 n1' '1 1 n1'
    assert_healthy
    step --ddp-env=node -N2 ./train.py
    assert_lines '- 0 n1' '- 1 n1'
    step --ddp-env=torchrun -N2 -c2 --gres=gpu:2 sh -c 'cd . && ./torchrun'
    assert_lines '- 0 0 2 2 n1' '- 1 1 2 2 n1'
}

@test "--ddp-explain shows what was set and withheld, and each rank's place" {
    step --ddp-explain -N2 --ntasks-per-node=2 --gres=gpu:2 true
    assert_lines ''
    assert_matches "$stderr" '^ddp: explain: each task is a rank$'
    assert_matches "$stderr" '^ddp: explain: set MASTER_ADDR=n1 MASTER_PORT=[0-9]+$'
    assert_matches "$stderr" '^ddp: explain: withheld PET_'
    assert_count "$stderr" '^ddp: explain: rank ' 4
    assert_matches "$stderr" '^ddp: explain: rank 3 on n2, LOCAL_RANK=1, CUDA_VISIBLE_DEVICES=0,1, GPU 0000:2a:00.0'
}

@test "a --pty step gets nothing" {
    launch python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' \
        srun --ddp=on --pty -n1 "$SHOW" RANK MASTER_ADDR SLURM_JOB_NUM_NODES
    assert_matches "$output" '- - 1'
    assert_silent
}

@test "a batch script without srun has its GPUs checked, and is warned about one CPU for two" {
    run_batch --ddp=on --ddp-report=report.json --export="ALL,$STAND_INS" -N1 --gres=gpu:2 --wrap ./train.py
    assert_lines '- - -'
    assert_count "$stderr" '^ddp: warning: n1 has only 1 CPU for 2 GPUs' 1
    assert_contains "$stderr" --cpus-per-task=2
    assert_matches "$stderr" '^ddp: ok: batch script on n1, 2 GPUs'
    assert_report '.checks[2:] | map(.status)' '["pass","pass","pass"]'
}

@test "a batch script of several tasks without srun is warned, also under --export=NONE" {
    run_batch --ddp=on --export=NONE -N1 -n4 --wrap ./train.py
    assert_lines '- - -'
    assert_count "$stderr" '^ddp: warning: the job has 4 tasks, but the script never calls srun' 1
}

@test "a one-task step in a larger job spends no GPU time" {
    run_batch --ddp=on --export="ALL,$STAND_INS,DDP_SIM_TRACE=$CLUSTER_HOME/trace" -N2 --gres=gpu:2 \
        --wrap 'srun -N1 -n1 hostname'
    assert_lines n1
    assert_silent
    [[ ! -e $CLUSTER_HOME/trace ]]
}

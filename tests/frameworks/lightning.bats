#!/usr/bin/env bats
# Lightning, alone and in Optuna sweeps.
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 2 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# bats test_tags=long
@test "Lightning accepts srun -n4, which has no --ntasks-per-node" {
    run --separate-stderr with_gpus srun --ddp=on -N2 -n4 --gpus-per-node=2 --cpus-per-task=8 \
        python train_lightning.py
    assert_status 0
    assert_world "$output" n1 n1 n2 n2
    assert_only_ok "$stderr"
    assert_clean
}

@test "devices=2 in one task is an error, not half of the data" {
    run with_gpus srun --ddp=on -n1 --gres=gpu:2 --cpus-per-task=2 \
        python train_lightning.py --devices=2
    assert_status 1
    assert_matches "$output" '^ddp: .*--ntasks-per-node=2'
    assert_matches "$output" 'You set .devices=2. in Lightning.*--ntasks-per-node=1. does not match'
}

# bats test_tags=long
@test "with a task for each GPU, devices=2 is a world of two" {
    run_gpu_batch -N1 --ntasks-per-node=2 --gpus-per-node=2 lightning.sbatch
    assert_status 0
    assert_world "$output" n1 n1
    assert_only_ok "$stderr"
}

# bats test_tags=long
@test "in the batch step Lightning starts its own workers, on checked GPUs" {
    write_script alone.sbatch <<'END'
#!/bin/bash
#SBATCH --ddp=on --ddp-report=alone.json -N1 --gres=gpu:2
env | grep -E '^(RANK|LOCAL_RANK|WORLD_SIZE|NODE_RANK|MASTER_.*)='
python train_lightning.py --devices=2
END
    run_gpu_batch alone.sbatch
    assert_status 0
    assert_world "$output" n1 n1
    refute_contains "$output" =
    assert_matches "$stderr" '^ddp: warning: n1 has only 1 CPU for 2 GPUs'
    assert_matches "$stderr" '^ddp: .*--cpus-per-task=2'
    assert_json "$CLUSTER_HOME/alone.json" '.checks[] | select(.name == "gpu").status' pass
    assert_json "$CLUSTER_HOME/alone.json" '.ranks[0].gpus | length' 2
    assert_clean
}

# bats test_tags=long
@test "so it does in a --pty shell" {
    run with_gpus script -qec "srun --ddp=on --gres=gpu:2 --pty \
        bash -c 'python train_lightning.py --devices=2 >pty.out'" /dev/null
    assert_status 0
    assert_world "$(<"$CLUSTER_HOME/pty.out")" n1 n1
    refute_contains "$output" ddp:
    assert_clean
}

# bats test_tags=long
@test "a sweep in one process group runs every trial on both GPUs" {
    run_gpu_batch sweep_in_step.sbatch --trials=8
    assert_status 0
    assert_count "$output" '^rank 0 of 2 ' 8
    assert_equal "$(sed -n 's/^rank 1 of 2 //p' <<<"$output")" "$(sed -n 's/^rank 0 of 2 //p' <<<"$output")"
    assert_contains "$output" "best of 8 trials"
    assert_only_ok "$stderr"
    assert_clean
}

# bats test_tags=long
@test "a sweep of steps runs two trials at once on one node, each on its own port" {
    # Each rank notes its step's port, and waits until both steps are alive.
    write_script python <<'END'
#!/bin/bash
if [[ -n $RANK ]]; then
    echo "$MASTER_PORT" >"port.$SLURM_STEP_ID"
    until [[ -s port.0 && -s port.1 ]]; do sleep 0.1; done
fi
exec /mnt/frameworks/bin/python "$@"
END
    run_batch --export="ALL,LD_LIBRARY_PATH=/mnt/sim,PATH=$CLUSTER_HOME:/usr/bin:/bin" \
        sweep_of_steps.sbatch --trials=2
    assert_status 0
    assert_count "$output" '^rank 0 of 2 ' 2
    assert_count "$output" '^rank 1 of 2 ' 2
    assert_contains "$output" "best of 2 trials"
    assert_count "$(sort -u "$CLUSTER_HOME"/port.*)" '^[0-9]+$' 2
    assert_only_ok "$stderr" 2
    assert_clean
}

@test "an objective that is written for one GPU runs a trial on each of two" {
    run_gpu_batch sweep_per_gpu.sbatch --trials=1
    assert_status 0
    assert_count "$output" '^GPU 0 ran 1 trials' 1
    assert_count "$output" '^GPU 1 ran 1 trials' 1
    assert_count "$(<"$CLUSTER_HOME/sweep-$JOB_ID.log")" '"state": ?1' 2
    assert_only_ok "$stderr" 2
    assert_clean
}

#!/usr/bin/env bats
# Accelerate, with and without its launcher.
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 2 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "Accelerate with a task for each GPU is one world, not copies" {
    run_gpu_batch --ntasks-per-node=2 --gpus-per-node=2 accelerate.sbatch
    assert_status 0
    assert_world "$output" n1 n1 n2 n2
    assert_only_ok "$stderr"
    assert_clean
}

# bats test_tags=long
@test "accelerate launch keeps its own settings, and finds its peers by ours" {
    # With --multi_gpu it starts its workers through torchrun's code, GPUs or not.
    # shellcheck disable=SC2016 # The task's shell expands these.
    launch=(accelerate launch --multi_gpu --num_machines=2 --num_processes=2
        '--machine_rank=$NODE_RANK' '--main_process_ip=$MASTER_ADDR'
        '--main_process_port=$MASTER_PORT' train.py)
    run --separate-stderr with_gpus srun --ddp=on -N2 --gpus-per-node=4 --cpus-per-task=4 \
        bash -c "${launch[*]}"
    assert_status 0
    assert_world "$output" n1 n2
    assert_only_ok "$stderr"
    assert_clean
}

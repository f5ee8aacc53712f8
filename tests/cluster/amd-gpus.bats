#!/usr/bin/env bats
# amd-gpus.bats - a site whose gres.conf has Slurm list GPUs in ROCR_VISIBLE_DEVICES alone.

load steps

setup_file() {
    start_cluster --nodes 1 --gpus 4
    set_gres_flags amd_gpu_env
}

teardown_file() { stop_cluster; }

show_gpus() {
    launch srun "$@" "$SHOW" SLURM_PROCID ROCR_VISIBLE_DEVICES LOCAL_RANK
}

@test "LOCAL_RANK is 0 in the list of one GPU that Slurm gives each task" {
    show_gpus -n2 --gres=gpu:2 --gpu-bind=map_gpu:0,1
    assert_lines '0 0 -' '1 1 -'
    show_gpus -n2 --gres=gpu:2 --gpu-bind=map_gpu:0,1 --ddp=on
    assert_lines '0 0 0' '1 1 0'
}

@test "tasks that share a list index it, and --ddp-bind=single gives each its own" {
    show_gpus -n2 --gres=gpu:2 --ddp=on
    assert_lines '0 0,1 0' '1 0,1 1'
    show_gpus -n2 --gres=gpu:2 --ddp=on --ddp-bind=single
    assert_lines '0 0 0' '1 1 0'
    show_gpus -n2 --gres=gpu:4 --ddp=on --ddp-bind=single
    assert_lines '0 0,1 0' '1 2,3 0'
}

#!/usr/bin/env bats
# amd-gpus.bats - a site whose gres.conf has Slurm list GPUs in ROCR_VISIBLE_DEVICES alone.

# shellcheck disable=SC2154 # "run" sets stderr.

load steps

setup_file() {
    start_cluster --nodes 1 --gpus 4
    set_gres_flags amd_gpu_env
    "$BATS_TEST_DIRNAME/programs/make_topology.py" --node 0 --node 1 \
        --amd 0000:c1:00.0=1 --amd 0000:c6:00.0=1 --amd 0000:d1:00.0=0 --amd 0000:d6:00.0=0 \
        --fabric 0000:c5:00.0=1,hsn0 --fabric 0000:d5:00.0=0,hsn1 --ethernet 0000:94:00.0=0 |
        write_script amd.xml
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

@test "each rank runs next to its GPU and its fabric port, and the step is partly checked" {
    [[ $(taskset -c 0,1 nproc 2>&1) == 2 ]] || skip "CPUs 0 and 1 are not both available"
    local place="CPUS=\$(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status) exec $SHOW"
    place+=' RANK ROCR_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES DDP_GPU_PCI DDP_NUMA_NODE DDP_NIC CPUS'
    launch HWLOC_XMLFILE=amd.xml srun --ddp=on -n2 -c2 --gres=gpu:4 sh -c "$place"
    assert_lines '0 0,1 - 0000:c1:00.0 1 hsn0 1' '1 2,3 - 0000:d1:00.0 0 hsn1 0'
    assert_matches "$stderr" '^ddp: partly checked: '
    launch HWLOC_XMLFILE=amd.xml srun --ddp=on -n2 --gres=gpu:4 --gpu-bind=map_gpu:3,0 sh -c "$place"
    assert_lines '0 3 - 0000:d6:00.0 0 hsn1 0' '1 0 - 0000:c1:00.0 1 hsn0 1'
}

@test "tasks that share a list index it, and --ddp-bind=single gives each its own" {
    show_gpus -n2 --gres=gpu:2 --ddp=on
    assert_lines '0 0,1 0' '1 0,1 1'
    show_gpus -n2 --gres=gpu:2 --ddp=on --ddp-bind=single
    assert_lines '0 0 0' '1 1 0'
    show_gpus -n2 --gres=gpu:4 --ddp=on --ddp-bind=single
    assert_lines '0 0,1 0' '1 2,3 0'
}

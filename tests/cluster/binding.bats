#!/usr/bin/env bats
# binding.bats - the GPU list and the CPUs that each rank really gets.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

# Two of the machine's CPUs play two NUMA nodes, each nearest to the other's usual GPU.
setup_file() {
    require_stand_ins
    start_cluster --nodes 1 --gpus 4
    "$BATS_TEST_DIRNAME/programs/make_topology.py" --node 0 --node 1 \
        --gpu 0000:1a:00.0=1 --gpu 0000:2a:00.0=0 --nic 0000:1b:00.0=1 --nic 0000:2b:00.0=0 |
        write_script crossed.xml
    write_script place <<EOF
#!/bin/sh
CPUS=\$(sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status) exec $SHOW "\$@"
EOF
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# lists SRUN_ARG... - each rank shows its GPU list and which entry is its own.
lists() {
    launch "$STAND_INS" srun --ddp=on --ddp-check=off "$@" "$SHOW" RANK LOCAL_RANK CUDA_VISIBLE_DEVICES DDP_GPU_PCI
}

require_cpus_0_and_1() {
    [[ $(taskset -c 0,1 nproc 2>&1) == 2 ]] || skip "CPUs 0 and 1 are not both available"
}

@test "under --gpus-per-task=1 every rank sees the step's GPUs" {
    lists -n2 --gpus-per-task=1
    assert_lines '0 0 0,1 0000:1a:00.0' '1 1 0,1 0000:2a:00.0'
    assert_healthy
}

@test "the same holds when the job has --gpus-per-task=1" {
    run_batch --ddp=on --ddp-check=off -n2 --gpus-per-task=1 \
        --wrap "$STAND_INS srun $SHOW LOCAL_RANK CUDA_VISIBLE_DEVICES"
    assert_lines '0 0,1' '1 0,1'
}

@test "no GPU outside the step's grant is listed" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun --gres=gpu:1 sh -c 'echo held; exec sleep 100'
    wait_for 60 grep -q held "$BATS_TEST_TMPDIR/log"
    lists -n2 --gpus-per-task=1
    assert_lines '0 0 1,2 0000:2a:00.0' '1 1 1,2 0000:3a:00.0'
}

@test "--ddp-bind=single shows each rank only its own GPU, and all levels still pass" {
    lists --ddp-bind=single --ddp-check=auto -n2 --gres=gpu:2
    assert_lines '0 0 0 0000:1a:00.0' '1 0 1 0000:2a:00.0'
    assert_matches "$stderr" '^ddp: ok: .* 2 GPUs .*NCCL all-reduce verified'
}

@test "the user's own --gpu-bind is kept, and LOCAL_RANK indexes it" {
    lists --ddp-check=auto -n2 --gres=gpu:2 --gpu-bind=map_gpu:1,0
    assert_lines '0 0 1 0000:2a:00.0' '1 0 0 0000:1a:00.0'
    assert_matches "$stderr" '^ddp: ok: .* 2 GPUs .*NCCL all-reduce verified'
}

@test "ranks with several GPUs each get disjoint slices" {
    for request in --gres=gpu:4 --gpus-per-task=2; do
        launch "$STAND_INS" srun --ddp=on --ddp-check=off -n2 -c2 "$request" "$SHOW" RANK CUDA_VISIBLE_DEVICES
        assert_lines '0 0,1' '1 2,3'
        assert_healthy
    done
}

@test "--ddp-bind=none leaves Slurm's lists and CPUs" {
    local shown=(-n2 --gpus-per-task=1 ./place SLURM_PROCID CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CPUS OMP_NUM_THREADS)
    launch srun "${shown[@]}"
    assert_count "$output" '^[01] [01] ' 2
    local plain=$output
    launch "$STAND_INS" srun --ddp=on --ddp-check=off --ddp-bind=none "${shown[@]}"
    assert_lines "$plain"
}

@test "default=on widens no list" {
    cluster plugin-args 'default=on check=off'
    launch "$STAND_INS" srun -n2 --gpus-per-task=1 "$SHOW" RANK LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_lines '0 0 0' '1 0 1'
}

@test "each rank really runs on the planned CPUs, next to its GPU" {
    require_cpus_0_and_1
    local others
    others=$(taskset -cp $$)
    [[ ${others##* } == 0[,-]1 ]] || skip "the step would be granted more CPUs than the topology has"
    launch "$STAND_INS" HWLOC_XMLFILE=crossed.xml srun --ddp=on --ddp-check=off --ddp-report=report.json \
        -n2 --gres=gpu:2 ./place RANK CUDA_VISIBLE_DEVICES CPUS DDP_NUMA_NODE DDP_NIC OMP_NUM_THREADS
    assert_lines '0 0,1 1 1 mlx5_0 1' '1 0,1 0 0 mlx5_1 1'
    assert_healthy
    assert_report '.ranks | map(.cpus)' '["1","0"]'
}

@test "on this machine's own topology, the real masks are the report's" {
    require_cpus_0_and_1
    launch OMP_NUM_THREADS=3 srun --ddp=on --ddp-report=report.json -n2 ./place RANK CPUS OMP_NUM_THREADS
    assert_lines "$(jq -r '.ranks[] | "\(.rank) \(.cpus) 3"' "$CLUSTER_HOME/report.json")"
    assert_report '.ranks[0].cpus != .ranks[1].cpus' true
}

@test "a topology that will not load is a warning, and the CPUs are left alone" {
    launch srun -n1 ./place CPUS
    local all=$output
    write_script broken.xml <<<'<topology'
    launch "$STAND_INS" HWLOC_XMLFILE=broken.xml srun --ddp=on --ddp-check=off -n2 --gres=gpu:2 \
        ./place LOCAL_RANK CUDA_VISIBLE_DEVICES CPUS
    assert_lines "0 0,1 $all" "1 0,1 $all"
    assert_count "$stderr" '^ddp: warning: the topology of n1 did not load' 1
}

#!/usr/bin/env bats
# sites.bats - launches on clusters that are set up otherwise: device cgroups, CPU affinity, no GPU
# GRES, and a default MPI type.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

teardown() { stop_cluster; }

@test "under ConstrainDevices every rank can open the step's GPUs, and no others" {
    require_stand_ins
    start_cluster --nodes 1 --gpus 4 --constrain-devices
    # A device that the cgroup allows fails in another way, as there is no driver behind it.
    write_script allowed <<'EOF'
#!/bin/sh
for gpu in 0 1 2 3; do
    head -c0 /dev/nvidia$gpu 2>&1 | grep -q 'not permitted' || open=$open$gpu
done
echo "$SLURM_PROCID ${LOCAL_RANK--} $CUDA_VISIBLE_DEVICES $open"
EOF
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun --gres=gpu:1 sh -c 'echo held; exec sleep 100'
    wait_for 60 grep -q held "$BATS_TEST_TMPDIR/log"
    launch srun -n2 --gpus-per-task=1 ./allowed
    assert_lines '0 - 0 1' '1 - 0 2'
    launch "$STAND_INS" srun --ddp=on --ddp-report=report.json -n2 --gpus-per-task=1 ./allowed
    assert_lines '0 0 0,1 12' '1 1 0,1 12'
    assert_report '.checks[2:] | map(.status)' '["pass","pass","pass"]'
    assert_report '.ranks | map(.gpu_pci)' '["0000:2a:00.0","0000:3a:00.0"]'
    run_batch --ddp=on --ddp-check=off -n2 --gpus-per-task=1 --wrap "$STAND_INS srun ./allowed"
    assert_lines '0 0 0,1 12' '1 1 0,1 12'

    # The user's own binding stands, and so each list has one entry.
    launch "$STAND_INS" srun --ddp=on --ddp-check=off -n2 --gres=gpu:2 --gpu-bind=per_task:1 ./allowed
    assert_lines '0 0 0 1' '1 0 0 2'
    assert_healthy
}

@test "under the user's --cpu-bind the CPUs stay, and the GPU list is reordered" {
    require_stand_ins
    [[ $(taskset -c 0,1 nproc 2>&1) == 2 ]] || skip "CPUs 0 and 1 are not both available"
    start_cluster --nodes 1 --gpus 2 --affinity
    "$BATS_TEST_DIRNAME/programs/make_topology.py" --node 0 --node 1 \
        --gpu 0000:1a:00.0=1 --gpu 0000:2a:00.0=0 | write_script crossed.xml
    launch "$STAND_INS" HWLOC_XMLFILE=crossed.xml srun --ddp=on --exclusive -n2 --gres=gpu:2 \
        --cpu-bind=map_cpu:0,1 sh -c "CPUS=\$(taskset -cp \$\$ | cut -d' ' -f6) $SHOW LOCAL_RANK CPUS CUDA_VISIBLE_DEVICES DDP_GPU_PCI"
    assert_lines '0 0 1,0 0000:2a:00.0' '1 1 1,0 0000:1a:00.0'
    assert_healthy
}

@test "without GPU GRES a forgotten srun is warned, and with srun the driver's GPUs are checked" {
    require_stand_ins
    start_cluster --nodes 4
    local job=(--ddp=on --ddp-report=report.json -N4 --ntasks-per-node=1 "--export=ALL,$STAND_INS,DDP_SIM_GPUS=1")
    run_batch "${job[@]}" --wrap "$SHOW RANK"
    assert_lines -
    assert_count "$stderr" '^ddp: warning: the script never calls srun.* 3 nodes will sit idle' 1
    assert_contains "$stderr" 'put srun in front'
    run_batch "${job[@]}" --wrap "srun $SHOW RANK LOCAL_RANK"
    assert_lines '0 0' '1 0' '2 0' '3 0'
    assert_healthy
    assert_matches "$stderr" '^ddp: ok: 4 ranks on 4 nodes, 4 GPUs .*NCCL all-reduce verified'

    launch "$STAND_INS" DDP_SIM_GPUS=1 DDP_SIM_FAULTS=not_ready@n3 srun --ddp=on -N4 true
    assert_status 0
    assert_matches "$stderr" '^ddp: warning: n3: its GPUs are neither usable nor checked: .*NOT_READY'
}

@test "a site's MpiDefault is kept" {
    start_cluster --conf MpiDefault=pmi2
    launch srun --ddp=on --ddp-report=report.json -N2 "$SHOW" RANK PMI_RANK PMIX_RANK
    assert_lines '0 0 -' '1 1 -'
    assert_report .bootstrap direct
}

@test "a site's MpiDefault=pmix is used, and the program keeps it" {
    require_pmix
    start_cluster --conf MpiDefault=pmix
    launch srun --ddp=on --ddp-report=report.json -N2 "$SHOW" RANK PMIX_RANK
    assert_lines '0 0' '1 1'
    assert_report .bootstrap pmix
}

#!/usr/bin/env bats
# ddp-run inside Slurm: in a task of a checked step, in a plain step and in a batch script.
# shellcheck disable=SC2016,SC2154 # Ranks expand their own variables, and "run" sets stderr.

load ../tools/run_helpers

setup_file() {
    start_cluster --nodes 2 --gpus 4
    write_show
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

step() {
    run --separate-stderr on_cluster "${SIM[@]}" "$@"
}

@test "one task with two GPUs is warned, and with ddp-run is a world of two" {
    step srun --ddp=on --ddp-watch=off --gres=gpu:2 -c2 true
    assert_contains "$stderr" "put ddp-run in front"
    step srun --ddp=on --gres=gpu:2 -c2 ddp-run ./show RANK WORLD_SIZE LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_status 0
    assert_sorted "$output" "0 2 0 0,1" "1 2 1 0,1"
    assert_count "$stderr" . 1
}

@test "two nodes of four GPUs are one world of eight, checked once" {
    step DDP_SIM_TRACE="$CLUSTER_HOME/trace" srun --ddp=on -N2 --gpus-per-node=4 -c4 ddp-run \
        ./show RANK SLURM_PROCID LOCAL_RANK SLURM_LOCALID NODE_RANK SLURM_NODEID WORLD_SIZE \
        SLURM_NTASKS LOCAL_WORLD_SIZE SLURM_NTASKS_PER_NODE NNODES MASTER_ADDR
    assert_status 0
    assert_equal "$(sort <<<"$output")" "$(for r in {0..7}; do
        echo "$r $r $((r % 4)) $((r % 4)) $((r / 4)) $((r / 4)) 8 8 4 4 2 n1"
    done)"
    assert_count "$stderr" . 1
    assert_matches "$stderr" '^ddp: ok: .* 8 GPUs .*NCCL all-reduce verified'
    assert_count "$(<"$CLUSTER_HOME/trace")" 'comm_init.* size=8' 8
    refute_matches "$(<"$CLUSTER_HOME/trace")" 'comm_init.* size=4'
    assert_clean
}

@test "ranks keep the step's master, ports and interfaces" {
    local names="MASTER_ADDR MASTER_PORT JAX_COORDINATOR_PORT GLOO_SOCKET_IFNAME NCCL_SOCKET_IFNAME"
    cluster plugin-args interface=eth0
    step srun --ddp=on -N2 sh -c "./show $names; ddp-run -n 2 ./show $names"
    assert_count "$output" '^n1 [0-9]+ [0-9]+ eth0 eth0$' 6
    assert_count "$(sort -u <<<"$output")" . 1
}

@test "nodes with different numbers of GPUs are numbered in turn" {
    step srun --ddp=on -N2 --gpus=5 -c4 ddp-run ./show RANK WORLD_SIZE SLURM_NTASKS_PER_NODE
    assert_sorted "$output" {0..4}" 5 unset"
}

@test "srun's --ddp-bind reaches ddp-run, and --explain shows the step's numbers" {
    step srun --ddp=on --ddp-check=off --ddp-bind=single -N2 --gpus-per-node=2 -c2 \
        ddp-run --explain ./show RANK LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_sorted "$output" "0 0 0" "1 0 1" "2 0 0" "3 0 1"
    assert_matches "$stderr" '^ddp: explain: rank 3 of 4 on n2, .*CUDA_VISIBLE_DEVICES=1'
}

@test "hiding GPUs from ddp-run in a checked step is refused" {
    step srun --ddp=on --ddp-check=off --gres=gpu:2 -c2 env CUDA_VISIBLE_DEVICES=0 ddp-run echo ran
    assert_status 78
    assert_equal "$output" ""
    assert_contains "$stderr" "would not fit the step's 2 GPUs"
}

@test "a one-node step without --ddp=on is checked by ddp-run, on its own GPUs" {
    step srun --gres=gpu:2 -c2 ddp-run ./show RANK SLURM_PROCID SLURM_NTASKS CUDA_VISIBLE_DEVICES
    assert_sorted "$output" "0 0 2 0,1" "1 1 2 0,1"
    assert_count "$stderr" . 1
    assert_matches "$stderr" '^ddp: ok: 2 ranks on 1 node, 2 GPUs'
}

@test "GPUs that Slurm did not grant are left alone" {
    step DDP_SIM_TRACE="$CLUSTER_HOME/untouched" srun ddp-run ./show WORLD_SIZE DDP_GPU_PCI
    assert_equal "$output" "1 unset"
    assert_contains "$stderr" "no GPU found"
    [ ! -e "$CLUSTER_HOME/untouched" ]
}

@test "a batch script is checked once, with the job's flags" {
    write_script job.sh <<'EOF'
#!/bin/sh
#SBATCH --ddp=on --ddp-report=job-%j.json --gres=gpu:2 -c2
export LD_LIBRARY_PATH=/mnt/sim
ddp-run ./show RANK SLURM_PROCID SLURM_NTASKS SLURM_NTASKS_PER_NODE
EOF
    run_batch job.sh
    assert_status 0
    assert_sorted "$output" "0 0 2 2" "1 1 2 2"
    assert_count "$stderr" . 1
    assert_json "$CLUSTER_HOME/job-$JOB_ID.json" '[.verdict, .world_size]' '["pass",2]'
}

@test "too few CPUs in a batch script get the flag that cures it" {
    run_batch --ddp=on --gres=gpu:2 --wrap "${SIM[*]} ddp-run --check=off true"
    assert_contains "$stderr" --cpus-per-task=2
}

@test "a signal that Slurm sends to the whole step reaches each rank once" {
    local log=$BATS_TEST_TMPDIR/login.out job
    write_counter
    start_on login srun --ddp=on -N2 ddp-run -n 2 ./counter
    wait_for 60 has_printed login ready 4
    job=$(on_cluster squeue -h -o %i)
    on_cluster scancel --signal=USR1 "$job.0"
    wait_for 60 has_printed login SIGUSR1 4
    cluster root login kill -USR2 "$(pids_of n1 '.*ddp-run -n')" "$(pids_of n2 '.*ddp-run -n')"
    wait_for 60 has_printed login SIGUSR2 4
    assert_count "$(<"$log")" SIGUSR1 4
}

@test "a failed check in a job names the node to exclude" {
    step DDP_SIM_FAULTS=flip_kernel@n1:1 srun -w n1 --gres=gpu:2 -c2 ddp-run echo ran
    assert_one_error 75 --exclude=n1
    assert_clean
}

@test "several nodes without --ddp=on, or several tasks on a node, get one message" {
    step srun -N2 --gpus-per-node=2 ddp-run echo ran
    assert_one_error 78 "add --ddp=on"
    step srun -N1 -n2 --gpus-per-node=2 ddp-run echo ran
    assert_one_error 78 --ntasks-per-node=1
}

@test "a step inside a checked task is not taken for checked" {
    step srun --ddp=on --ddp-check=off -N1 srun --ddp=off --overlap ddp-run -n 2 ./show RANK
    assert_sorted "$output" 0 1
    assert_count "$stderr" '^ddp: ok: 2 ranks' 1
}

@test "a rank that fails ends the whole step, and is the only one named" {
    step srun --ddp=on --ddp-grace=1 -N2 ddp-run -n 2 sh -c 'test "$RANK" != 3 || exit 9; sleep 600'
    assert_contains "$stderr" "rank 3 on n2 failed first: it exited with status 9"
    assert_count "$stderr" '^ddp: error' 1
    assert_count "$stderr" 'failed first' 1
    assert_status 9
    assert_clean
}

@test "on a cluster without GPU GRES, the GPUs that the driver shows are used" {
    start_cluster --nodes 2
    step DDP_SIM_GPUS=2 srun --ddp=on -N2 -c2 ddp-run printenv RANK
    local checked=$output
    step DDP_SIM_GPUS=2 srun -c2 ddp-run printenv RANK
    stop_cluster
    assert_sorted "$checked" 0 1 2 3
    assert_sorted "$output" 0 1
}

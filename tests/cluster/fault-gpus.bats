#!/usr/bin/env bats
# Broken GPUs, on the stand-ins.

load helpers
load faults

setup_file() { start_fault_cluster --nodes 5 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

GPUS=(--gres=gpu:2 --ntasks-per-node=2)

# A host adapter with one active port, in place of the node's own /sys/class.
add_rdma() {
    # shellcheck disable=SC2016 # The node's shell expands it.
    cluster root "$1" sh -ec '
        mount -t tmpfs none /sys/class
        port=/sys/class/infiniband/mlx5_0/ports/1
        mkdir -p $port
        echo "4: ACTIVE" >$port/state
        echo "5: LinkUp" >$port/phys_state
        echo InfiniBand >$port/link_layer'
}

remove_rdma() {
    cluster root "$1" umount /sys/class
}

@test "a GPU that corrupts data is named, at every level and position" {
    for fault in flip_kernel@n1 flip_kernel@n5 flip_nccl@n1 flip_nccl@n3 flip_nccl@n5; do
        step "DDP_SIM_FAULTS=$fault:1" -N5 "${GPUS[@]}"
        assert_refused "${fault#*@}"
        assert_blames "${fault#*@}"
        assert_report '[.findings[] | select(.severity == "error") | .gpus[]]' "[\"${fault#*@}:0000:2a:00.0\"]"
    done
    step DDP_SIM_FAULTS=flip_peer@n3:1 -N5 "${GPUS[@]}"
    assert_refused n3
    assert_blames n3
    assert_clean
}

@test "another process's memory gets a warning with node, GPU and amount" {
    for node in n1 n3 n5; do
        step "DDP_SIM_FAULTS=busy=128@$node:1" -N5 "${GPUS[@]}"
        assert_status 0
        assert_count "$output" '^ran$' 10
        assert_matches "$output" "^ddp: warning: GPU 0000:2a:00.0 on $node: .* holds 128 of 256 MiB"
    done
}

@test "on a node with RDMA, low memlock and NCCL on sockets each get a warning and a cure" {
    for node in n1 n3 n5; do
        add_rdma "$node"
        step_command -N5 "${GPUS[@]}"
        run on_cluster bash -c 'ulimit -Sl 64 && exec "$@"' - "${STEP[@]}"
        remove_rdma "$node"
        assert_status 0
        assert_report '[.findings[] | select(.kind | test("memlock|socket")) | [.severity, .nodes, has("cure")]]' \
            "[[\"warning\",[\"$node\"],true],[\"warning\",[\"$node\"],true]]"
    done
}

@test "a GPU that must break the job fails it, and a doubtful one only warns" {
    step DDP_SIM_FAULTS=lost@n2:0,no_open@n2:0 -N3 "${GPUS[@]}"
    assert_status 75
    assert_blames n2
    step DDP_SIM_FAULTS=narrow_pcie@n2:0,slowdown@n3:1,driver@n2 -N3 "${GPUS[@]}"
    assert_status 0
    assert_count "$output" '^ddp: warning:' 3
}

@test "a slow GPU link gets a warning that names the GPU" {
    step DDP_SIM_FAULTS=slow_link=0.001@n3:1 -N5 "${GPUS[@]}"
    assert_status 0
    assert_report '[.findings[] | select(.kind == "gpu_link_slow") | .gpus[]]' '["n3:0000:2a:00.0"]'
}

@test "a driver that is slow to start is waited for" {
    step DDP_SIM_FAULTS=slow_init=15@n2 -N2 "${GPUS[@]}"
    assert_status 0
    assert_matches "$output" '^ddp: waiting for n2'
}

@test "a hang in the driver, a kernel, NCCL's start or a collective names its node" {
    for fault in hang_init@n1 hang_kernel@n2:0 hang_nccl_init@n3:1 hang_collective@n1:1; do
        node=${fault#*@}
        step "DDP_SIM_FAULTS=$fault" -N3 "${GPUS[@]}" --ddp-timeout=6
        assert_refused "${node%:*}"
        assert_blames "${node%:*}"
    done
    assert_clean
}

@test "a crash names its node without waiting for NCCL's deadline" {
    for fault in crash_init@n2 crash_kernel@n3:0 crash_nccl_init@n1:0 crash_collective@n2:1; do
        node=${fault#*@}
        step "DDP_SIM_FAULTS=$fault" -N3 "${GPUS[@]}"
        assert_status 75
        assert_blames "${node%:*}"
    done
    assert_clean
}

@test "a step with one GPU runs, though NCCL crashes or hangs" {
    for fault in crash_nccl_init hang_collective; do
        step "DDP_SIM_FAULTS=$fault" -N1 --gres=gpu:1 --ddp-timeout=6
        assert_status 0
        assert_count "$output" '^ran$' 1
        assert_report '[.findings[] | select(.kind | test("nccl|probe")) | [.kind, .severity]]' \
            '[["nccl_failed_on_one_gpu","warning"]]'
    done
    assert_clean
}

@test "kernels that do not load get a warning, and the step runs" {
    step DDP_SIM_FAULTS=no_image@n2 -N2 "${GPUS[@]}"
    assert_status 0
    assert_count "$output" '^ran$' 4
    assert_matches "$output" '^ddp: warning: .* on n2: not checked, since kernels'
}

@test "NCCL's own error text is passed on" {
    step DDP_SIM_FAULTS=nccl_init_error=ibv_reg_mr-failed@n2:0 -N3 "${GPUS[@]}" --ddp-timeout=6
    assert_refused ibv_reg_mr-failed
    assert_blames n2
}

# bats test_tags=long
@test "a probe that is stopped or killed, idle or in NCCL, names its node" {
    for signal in KILL STOP; do
        spawn_step LATE_RANKS=,5, -N3 "${GPUS[@]}" --ddp-timeout=8
        signal_process "$signal" ddp-gpu-probe 0
        let_late_tasks_come
        await_spawned
        assert_status 75
        assert_blames n1

        spawn_step DDP_SIM_FAULTS=slow_link=0.0002 -N3 "${GPUS[@]}" --ddp-timeout=8
        pid=$(wait_for 30 pid_of ddp-gpu-probe 3)
        wait_for 60 trace_has '^n2 1 allreduce'
        cluster root login kill "-$signal" "$pid"
        await_spawned
        assert_status 75
        assert_blames n2
    done
    assert_clean
}

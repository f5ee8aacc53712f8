#!/usr/bin/env bats
# kinds.bats - the report's kind for findings that other files know by their message.

load steps
load faults

setup_file() {
    require_stand_ins
    start_fault_cluster --nodes 2 --gpus 1
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

assert_errors() {
    assert_report '[.findings[] | select(.severity == "error") | .kind] | join(" ")' "$1"
}

@test "a task that never comes" {
    step LATE_RANKS=,1, -N2 --ddp-timeout=3
    assert_errors missing_task
}

@test "a driver that does not start" {
    step DDP_SIM_FAULTS=hang_init@n2 -N2 --gres=gpu:1 --ddp-timeout=3
    assert_errors driver_hang
}

@test "a master port that is none, and a topology that does not load" {
    write_script broken.xml <<<'<topology'
    step MASTER_PORT=none HWLOC_XMLFILE=broken.xml -N1 -n2 --ddp-check=off
    assert_status 0
    assert_report '[.findings[].kind] | join(" ")' 'master_replaced no_topology'
}

@test "no free port for the program" {
    cluster plugin-args ports=24000-24015
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun -w n1 python3 -uc 'import socket, time
held = [socket.create_server(("", port)) for port in range(24000, 24016)]
print("held")
time.sleep(100)'
    wait_for 60 step_has_printed held
    step -N1
    assert_errors no_free_port
}

@test "fewer GPUs than the administrator expects" {
    run on_host n1 env "$STAND_INS" DDP_SIM_GPUS=1 ddp-doctor node --gpus 2 --json
    assert_status 75
    assert_equal "$(jq -r '.findings[].kind' <<<"$output")" gpu_missing
}

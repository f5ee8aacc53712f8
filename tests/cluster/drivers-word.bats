#!/usr/bin/env bats
# drivers-word.bats - what the driver says of a GPU counts: at launch, between steps and at the end.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 2
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

STEP=(srun --ddp=on --ddp-report=report.json -N2 --gres=gpu:1)

doctor_node() {
    run on_host n1 env "$STAND_INS" DDP_SIM_GPUS=2 DDP_SIM_FAULTS="$1" ddp-doctor node
}

@test "a GPU that needs a reset, a reboot or replacing is an error, in a step and for ddp-doctor" {
    local fault
    for fault in recovery={1,2,4,6,7} remap_failed; do
        launch "$STAND_INS" "DDP_SIM_FAULTS=$fault@n2" "${STEP[@]}" true
        assert_status 75
        assert_report '[.findings[].exclude[]]' '["n2"]'
        doctor_node "$fault"
        assert_status 75
    done
}

@test "without NVML a step is only partly checked" {
    launch "$STAND_INS" DDP_SIM_FAULTS=no_nvml@n1 srun --ddp=on --ddp-report=report.json -w n1 --gres=gpu:1 true
    assert_status 0
    assert_matches "$stderr" '^ddp: partly checked: '
    assert_report '[.findings[].kind] | index("health_unchecked") != null' true
}

@test "ddp-doctor node does not call a node ok on which it has opened no GPU" {
    doctor_node lost
    assert_status 75
    doctor_node busy
    refute_matches "$output" '^(ddp: )?ok'
    assert_contains "$output" 'partly checked'
    doctor_node busy,recovery=1
    assert_status 75
}

@test "after a hardware event the next step checks afresh, and otherwise it reuses" {
    local event
    for event in 'use 0' lost 'ecc 2' 'xid 48'; do
        in_job -w n1 --gres=gpu:1 <<END
export DDP_SIM_EVENTS=\$HOME/events
: >events
srun --ddp=on sh -c 'sleep 1; echo "n1 * $event" >events'
: >events
srun --ddp=on --ddp-report=report.json true
END
        assert_status 0
        assert_report 'any(.checks[]; .status == "reused")' "$([[ $event == use* ]] && echo true || echo false)"
    done
}

@test "an Xid is reported, with NVIDIA's meaning, though the only task exits a second later" {
    : | write_script events
    launch "$STAND_INS" DDP_SIM_EVENTS="$CLUSTER_HOME/events" \
        srun --ddp=on --ddp-report=report.json -w n1 --gres=gpu:1 \
        sh -c 'sleep 1; echo "n1 * xid 48" >events; sleep 1; exit 1'
    assert_status 1
    assert_matches "$stderr" '^ddp: warning: GPU .* on n1 has reported Xid 48'
    assert_report '[.outcome.findings[].kind]' '["gpu_xid"]'
}

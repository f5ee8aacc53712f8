#!/usr/bin/env bats
# memory-limit.bats - a site whose cgroups hold each step to the memory that it asked for.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 1 --constrain-memory --conf SelectTypeParameters=CR_Core_Memory
}
teardown_file() { stop_cluster; }

@test "a probe that the step's memory limit kills is no fault of its node" {
    launch "$STAND_INS" DDP_SIM_FAULTS=host_memory=600@n2 \
        srun --ddp=on --ddp-report=report.json -N2 --gres=gpu:1 --mem=300 echo ran
    assert_equal "$output" $'ran\nran'
    assert_report '[.findings[] | [.kind, .severity, .nodes, .exclude]]' '[["probe_limited","warning",["n2"],[]]]'
    assert_matches "$stderr" '^ddp: +ask for more memory'
    assert_matches "$stderr" '^ddp: partly checked: '
    launch "$STAND_INS" DDP_SIM_FAULTS=host_memory=600@n2 srun --ddp=on -N2 --gres=gpu:1 --mem=2000 true
    assert_healthy
}

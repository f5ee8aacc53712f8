#!/usr/bin/env bats
# GPUs whose links stand out, on the stand-ins. tests/gpu/test_links.c has the many other machines.

load helpers
load faults

setup_file() { start_cluster --nodes 3 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

GPU_FINDINGS='[.findings[] | select(.gpus | length > 0) | [.kind, .gpus[]]]'

@test "on one node, a GPU that is slow to its peers or has none gets a warning" {
    step DDP_SIM_FAULTS=slow_link@n1:2 -N1 --gres=gpu:4 --ntasks-per-node=4
    assert_status 0
    assert_matches "$output" '^ddp: warning: GPU 0000:3a:00.0 on n1: peer memory is slow'
    assert_report "$GPU_FINDINGS" '[["peer_slow","n1:0000:3a:00.0"]]'

    step DDP_SIM_FAULTS=no_peer@n1:1 -N1 --gres=gpu:4 --ntasks-per-node=4
    assert_status 0
    assert_matches "$output" '^ddp: warning: GPU 0000:2a:00.0 on n1: no peer access'
    assert_report "$GPU_FINDINGS" '[["peer_access_missing","n1:0000:2a:00.0"]]'
}

@test "a rail at half speed gets a warning that names its GPU" {
    step DDP_SIM_FAULTS=rails,half_rail@n2:3 -N3 --gres=gpu:4 --ntasks-per-node=4
    assert_status 0
    assert_report "$GPU_FINDINGS" '[["gpu_link_slow","n2:0000:4a:00.0"]]'
}

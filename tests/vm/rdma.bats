#!/usr/bin/env bats
# The RDMA findings, on the kernel's soft-RoCE devices. The GPUs and NCCL are the stand-ins.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the cluster; "run" sets output.

load ../cluster/helpers
load ../cluster/faults

# add_port NODE NUMBER TYPE - a soft-RoCE device, on a new interface of that type. The kernel makes
# it in the machine's own namespace.
add_port() {
    cluster root "$1" sh -ec 'ip link add "rail$2" up type "$3"
        for link in $(ls /sys/class/net); do ip link set "$link" up; done
        rdma link add "rxe_$1_$2" type rxe netdev "rail$2"' - "$@"
    rdma dev set "rxe_$1_$2" netns "$1" || fail "$(rdma link)"
}

port_is() {
    cluster root "$1" grep -q "$3" "/sys/class/infiniband/rxe_$1_$2/ports/1/state"
}

# Each node then sees only its own devices.
setup_file() {
    local node number
    [[ -e /srv/tests ]] || fail "run this file with scripts/vm"
    modprobe ib_core netns_mode=0
    modprobe -a rdma_rxe dummy
    start_cluster --nodes 2 --gpus 1
    for node in n1 n2; do
        ip netns attach "$node" "$(pgrep -xf "slurmd -D -N $node")"
        for number in 0 1; do
            add_port "$node" "$number" veth
            wait_for 60 port_is "$node" "$number" ACTIVE
        done
    done
}

teardown_file() {
    ip -all netns delete
    stop_cluster
}

teardown() { reset_cluster; }

# rdma_step MEMLOCK - with that soft limit, which Slurm passes on to the tasks.
rdma_step() {
    step_command -N2 --gres=gpu:1
    run on_cluster bash -c 'ulimit -Sl "$0" && exec "$@"' "$1" "${STEP[@]}"
    assert_status 0
    assert_count "$output" '^ran$' 2
}

assert_rdma_findings() {
    assert_report '[.findings[] | select(.kind | test("rdma|memlock")) | [.kind, .nodes]]' "$1"
}

@test "sound ports draw no warning, but an NCCL that uses TCP beside them does" {
    assert_equal "$(cluster root n2 ls /sys/class/infiniband | xargs)" 'rxe_n2_0 rxe_n2_1'
    rdma_step unlimited
    assert_rdma_findings '[]'
    assert_report '[.findings[] | select(.kind == "nccl_on_sockets") | .nodes[]]' '["n1","n2"]'
}

@test "a low memlock limit is named" {
    rdma_step 8192
    assert_rdma_findings '[["memlock_low",["n1","n2"]]]'
    assert_contains "$output" 'the memlock limit is 8192 KiB'
}

@test "a port that has lost its link is named" {
    cluster root n2 ip link set rail1 down
    wait_for 60 port_is n2 1 DOWN
    rdma_step unlimited
    cluster root n2 ip link set rail1 up
    wait_for 60 port_is n2 1 ACTIVE
    assert_rdma_findings '[["rdma_port_down",["n2"]]]'
    assert_contains "$output" '1 of 2 RDMA ports are down: rxe_n2_1:1'
}

# A port has the speed of its interface, and a dummy interface counts as slower than a veth.
@test "a port that is slower than its like is named" {
    add_port n1 2 dummy
    add_port n2 2 veth
    wait_for 60 port_is n1 2 ACTIVE
    rdma_step unlimited
    assert_rdma_findings '[["rdma_port_slow",["n1"]]]'
    assert_matches "$output" 'RDMA port rxe_n1_2:1 runs at [0-9]+ Gb/s, but at 10 Gb/s'
}

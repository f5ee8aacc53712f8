#!/usr/bin/env bats
# networks.bats - the master's address and the socket interface on clusters with awkward networks.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps

teardown() { stop_cluster; }

# assert_meets_at "MASTER_ADDR GLOO_SOCKET_IFNAME NCCL_SOCKET_IFNAME" [SETTING] - by both routes.
assert_meets_at() {
    local route
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route ${2-}"
        launch srun --ddp=on --ddp-timeout=30 --ddp-report=report.json -N2 \
            sh -c "$SHOW MASTER_ADDR GLOO_SOCKET_IFNAME NCCL_SOCKET_IFNAME; exec $MEET"
        assert_lines "$1" "$1" 'world of 2'
        assert_healthy
        assert_report .bootstrap "$route"
    done
}

@test "node names may have dashes and zero padding" {
    start_cluster --names gpu-a-009,gpu-a-010
    assert_meets_at 'gpu-a-009 - -'
}

@test "a NodeName that is not the host's name gives the host's name" {
    start_cluster --hostnames
    assert_meets_at 'host-n1 - -'
}

@test "where a node's own name is 127.0.1.1, gloo is told the interface, unless the user has" {
    start_cluster --hosts loopback
    assert_meets_at 'n1 eth0 -'
    launch GLOO_SOCKET_IFNAME=mine srun --ddp=on -N2 "$SHOW" GLOO_SOCKET_IFNAME
    assert_lines mine mine
}

@test "where names resolve nowhere, the master's address is numeric" {
    start_cluster --hosts none
    assert_meets_at "$(cluster addr n1) eth0 -"
    launch srun --ddp=on -N1 -n2 "$MEET"
    assert_lines 'world of 2'
}

@test "a container bridge with the same address on every node is passed over" {
    start_cluster --decoy-bridge --hosts none
    assert_meets_at "$(cluster addr n1) eth0 -"
    launch MASTER_ADDR=172.17.0.1 srun --ddp=on -N2 "$SHOW" MASTER_ADDR
    assert_lines "$(cluster addr n1)" "$(cluster addr n1)"
}

@test "NCCL is told the interface where it would take such a bridge" {
    start_cluster --decoy-bridge
    for node in n1 n2; do
        cluster root "$node" sh -c 'ip link set docker0 down && ip link set docker0 name cni0 up'
    done
    assert_meets_at 'n1 - eth0'
}

@test "the site's interface= is given to gloo and NCCL" {
    start_cluster --decoy-bridge
    assert_meets_at 'n1 eth0 eth0' interface=ib0,eth0
}

@test "the site's interface= wins over the network that the nodes' names lead to" {
    start_cluster
    for number in 1 2; do
        cluster root "n$number" sh -c "ip link add ib0 link eth0 type macvlan &&
            ip address add 192.168.77.$number/24 dev ib0 && ip link set ib0 up"
    done
    assert_meets_at '192.168.77.1 ib0 ib0' interface=ib0
}

@test "IPv6 alone is enough" {
    start_cluster --ipv6-only --hosts none
    assert_meets_at "$(cluster addr n1) eth0 -"
}

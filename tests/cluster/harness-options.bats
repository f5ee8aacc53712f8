#!/usr/bin/env bats
# The harness's kinds of cluster, and their start and end.
#
# shellcheck disable=SC2016 # Quoted commands expand in the cluster.

load helpers

teardown() {
    stop_cluster
}

# on_each_node COUNT CMD... - the sorted output, as one line.
on_each_node() {
    local mpi=none
    [[ $USUAL_ROUTE != pmix ]] || mpi=pmix
    on_cluster srun --mpi="$mpi" -N "$@" | sort | xargs
}

is_unlisted() {
    ! "$CLUSTER_COMMAND" list | grep -qxF "$CLUSTER"
}

@test "node names can differ from host names" {
    start_plain_cluster --names gpu-a-009,gpu-a-010 --hostnames
    assert_equal "$(on_each_node 2 sh -c 'echo $SLURMD_NODENAME=$(hostname)')" \
        "gpu-a-009=host-gpu-a-009 gpu-a-010=host-gpu-a-010"
}

@test "a node's own name can resolve to loopback" {
    start_plain_cluster --hosts loopback
    assert_equal "$(on_each_node 2 sh -c 'getent hosts n1 | cut -d" " -f1')" "10.77.0.1 127.0.1.1"
}

@test "names can resolve nowhere" {
    start_plain_cluster --hosts none
    assert_equal "$(on_each_node 2 sh -c 'getent hosts n1 || echo unknown')" "unknown unknown"
}

@test "the decoy bridge is up and comes before eth0" {
    start_plain_cluster --decoy-bridge
    assert_equal "$(on_each_node 2 hostname -I)" "172.17.0.1 10.77.0.1 172.17.0.1 10.77.0.2"
    refute_contains "$(on_host n1 ip link show docker0)" NO-CARRIER
}

@test "a cluster can have IPv6 only" {
    start_plain_cluster --ipv6-only
    assert_equal "$(on_each_node 2 hostname -I)" "fd77::1 fd77::2"
    assert_equal "$(cluster addr n2)" fd77::2
}

@test "devices are constrained on each node, and the cgroups go at stop" {
    start_plain_cluster --gpus 2 --constrain-devices
    run on_cluster srun -N2 --gres=gpu:1 sh -c 'cat /dev/nvidia0 /dev/nvidia1 2>&1; true'
    assert_count "$output" 'nvidia1: Operation not permitted' 2
    refute_contains "$output" 'nvidia0: Operation not permitted'
    [[ -n $(find /sys/fs/cgroup/devices/ -name "spank-ddp-$CLUSTER-*" 2>/dev/null) ]]
    stop_cluster
    assert_equal "$(find /sys/fs/cgroup/{devices,freezer}/ -name "spank-ddp-$CLUSTER-*" 2>/dev/null)" ""
}

@test "with affinity a task is bound to a real CPU" {
    start_plain_cluster --nodes 1 --affinity
    assert_equal "$(on_cluster srun -n1 --cpu-bind=threads -c1 nproc)" 1
}

@test "CPUs, /dev/shm and slurm.conf lines are as asked" {
    start_plain_cluster --nodes 1 --cpus 48 --shm-size 64m --conf KillWait=7
    assert_equal "$(on_cluster sinfo -h -o '%c %G' 2>&1)" "48 (null)"
    assert_contains "$(on_host n1 df -m --output=size /dev/shm)" " 64"
    assert_matches "$(on_cluster scontrol show config)" '^KillWait += 7 sec'
}

@test "a prefix in a closed folder is open to the user, and plugin-args rewrites its line" {
    local prefix=$BATS_TEST_TMPDIR/closed/prefix
    install -D /bin/echo "$prefix/bin/from-prefix"
    chmod 700 "$BATS_TEST_TMPDIR/closed" "$prefix"
    start_plain_cluster --prefix "$prefix" --plugin-args check=off
    assert_equal "$(on_host n2 from-prefix hello)" hello
    assert_equal "$(<"$(cluster dir etc)/plugstack.conf")" \
        "optional $prefix/lib/slurm/spank_ddp.so check=off"
    cluster plugin-args check=full
    assert_contains "$(on_host n1 cat "$(cluster dir etc)/plugstack.conf")" "so check=full"
}

@test "a checkout in a closed folder works" {
    local checkout=$BATS_TEST_TMPDIR/closed/checkout
    mkdir -p "$checkout/tests"
    cp -r "$DDP_SOURCE/tests/cluster" "$checkout/tests"
    chmod 700 "$BATS_TEST_TMPDIR/closed" "$checkout"
    CLUSTER_COMMAND=$checkout/tests/cluster/cluster start_plain_cluster --nodes 1
    assert_equal "$(on_cluster srun ls /mnt/src)" tests
}

@test "a requeued job runs again" {
    start_plain_cluster --nodes 1
    run_batch --wrap 'echo run ${SLURM_RESTART_COUNT:-0}
        [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'
    assert_status 0
    assert_equal "$output" $'run 0\nrun 1'
}

@test "64 nodes run a step" {
    start_plain_cluster --nodes 64
    assert_equal "$(on_cluster srun -N64 hostname | sort -u | wc -l)" 64
}

@test "stop ends a running step and leaves no files" {
    start_plain_cluster
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun sh -c 'touch started; sleep 300'
    wait_for 60 test -e "$CLUSTER_HOME/started"
    stop_cluster
    await_spawned
    assert_status 137
    [[ ! -e $CLUSTER_HOME ]]
    is_unlisted
}

@test "a cluster ends with its owner" {
    sleep 300 3>&- &
    local owner=$!
    start_plain_cluster --nodes 1 --owner "$owner"
    run ! is_unlisted
    kill "$owner"
    wait_for 60 test ! -e "$CLUSTER_HOME"
    is_unlisted
}

@test "bad requests are refused with the reason" {
    start_plain_cluster --nodes 1
    run -2 cluster start
    assert_contains "$output" "already running"
    run -2 cluster fault cut n1 n9
    assert_contains "$output" "no host 'n9'"
    run -2 cluster fault throttle n1 fast
    assert_contains "$output" "such as 200mbit"
    run -2 "$CLUSTER_COMMAND" start "$CLUSTER-b" --nodes 0
    assert_contains "$output" "from 1 to 250"
    run -2 "$CLUSTER_COMMAND" start a/b
    assert_contains "$output" "no cluster name"
}

@test "a start that fails shows Slurm's error and leaves nothing" {
    CLUSTER=harness-broken-$$
    run -1 cluster start --conf NoSuchKey=1
    assert_contains "$output" NoSuchKey
    [[ ! -e /var/lib/spank-ddp-clusters/$CLUSTER ]]
}

#!/usr/bin/env bats
# What happens to GPUs and RDMA ports while a step runs, and what ends a step under --ddp-restarts.
# shellcheck disable=SC2154 # "run" sets stderr.

load watch

setup_file() {
    require_stand_ins
    start_cluster --nodes 4 --gpus 2
    write_idler
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

PORT=/sys/class/infiniband/mlx5_0/ports/1

has_sampler() {
    [[ $(cluster ps "$1") == *ddp-nvml* ]]
}

@test "hardware events only warn, but under --ddp-restarts a lost GPU ends the step" {
    cluster root n2 sh -ec "mount -t tmpfs none /sys/class; mkdir -p $PORT; cd $PORT
        echo '4: ACTIVE' >state; echo '5: LinkUp' >phys_state; echo InfiniBand >link_layer
        : >/tmp/kmsg; ln -s /tmp/kmsg /dev/kmsg"
    cluster plugin-args fatal=gpu_xid
    idle events 2 -w n1,n2 --gres=gpu:1 --ddp-ignore=nccl_on_sockets
    idle lost 1 -w n3 --gres=gpu:1 --ddp-restarts=1
    wait_for 60 has_sampler n2
    pci=$(jq -r '.ranks[1].gpu_pci' "$CLUSTER_HOME/events.json")

    echo 'n3 * lost' >"$CLUSTER_HOME/lost.events"
    echo 'n1 * xid 13' >"$CLUSTER_HOME/events.events"
    cluster root n2 sh -ec "echo '1: DOWN' >$PORT/state; echo '2: Polling' >$PORT/phys_state
        echo '3,1,5000000,-;NVRM: Xid (PCI:0000:ff:00): 74, pid=1' >>/tmp/kmsg
        echo '3,2,5000000,-;NVRM: Xid (PCI:${pci%.0}): 48, pid=1' >>/tmp/kmsg"
    await_words events "ddp: warning: GPU $pci on n2 has reported Xid 48"
    await_words events 'on n1 has reported Xid 13'
    printf '%s\n' 'n1 * ecc 1' 'n2 * lost' >>"$CLUSTER_HOME/events.events"
    await_words events 'on n1 has new uncorrected ECC errors'
    await_words events "ddp: warning: GPU $pci on n2 is lost"
    await_words events 'ddp: warning: an RDMA port of n2 has failed: mlx5_0:1 went down'
    finish events
    assert_status 0
    assert_outcome events '[.status, ([.findings[] | .severity] | unique[])]' '[0,"warning"]'
    assert_outcome events '[.findings[] | .kind + "@" + .nodes[]] | sort | join(" ")' \
        'gpu_ecc_errors@n1 gpu_lost@n2 gpu_xid@n1 gpu_xid@n2 rdma_port_down@n2'

    conclude lost
    assert_status 75
    assert_contains "$output" 'ddp: the step is ended because of n3'
    assert_outcome lost '[.status, .findings[].kind]' '[75,"gpu_lost"]'
}

@test "the guess about idle GPUs comes after a short run, and at the start where it is fatal or unwatched" {
    echo 'print()' | write_script train.py
    launch "$STAND_INS" srun --ddp=on -N1 --gres=gpu:2 -c2 python3 train.py
    assert_matches "$(head -1 <<<"$stderr")" '^ddp: ok'
    assert_count "$stderr" 'most programs will use only the first' 1
    launch "$STAND_INS" srun --ddp=on --ddp-watch=off -N1 --gres=gpu:2 -c2 python3 train.py
    assert_contains "$stderr" 'most programs will use only the first'
    cluster plugin-args fatal=one_task_many_gpus
    launch "$STAND_INS" srun --ddp=on -N1 --gres=gpu:2 -c2 python3 train.py
    assert_status 78
}

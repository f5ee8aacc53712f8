#!/usr/bin/env bats
# drain=N, and ddp-doctor drain.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load site

setup_file() { start_site 4; }
teardown_file() { stop_cluster; }
teardown() { reset_site; }

drained() {
    unhealthy_nodes | cut -d' ' -f1 | sort -u | xargs
}

# health_check NODE [FLAG] - as slurmd would run it.
health_check() {
    cluster root "$1" env -i "SLURMD_NODENAME=$1" "SLURM_CONF=$(cluster dir etc)/slurm.conf" \
        "$DDP_PREFIX/share/spank-ddp/health-check" "${@:2}"
}

@test "one job is refused on a bad node, which then drains; the other nineteen run" {
    cluster plugin-args 'default=check drain=1'
    break_node n1 flip_kernel
    on_cluster sh -c 'for i in $(seq 20); do
        sbatch -Q -o "twenty.$i" --exclusive --gres=gpu:1 --wrap "echo ran"; done'
    wait_for 120 queue_is_empty
    assert_equal "$(cat "$CLUSTER_HOME"/twenty.* | grep -c '^ran')" 19
    assert_matches "$(unhealthy_nodes)" '^n1 drained ddp-doctor: .*GPU.* on n1: .*wrong result'
    assert_matches "$(logged)" '^uid=0 .*"node":"n1","uid":0,.*gpu_wrong_result'
    assert_equal "$(cluster root login scontrol show reservation)" 'No reservations in the system'
}

@test "a job's word drains nothing, and one user cannot have a node check itself without end" {
    cluster plugin-args drain=4
    for _ in 1 2 3 4 5 6 7; do
        launch DDP_SIM_FAULTS=flip_kernel srun -Q --ddp=on -w n2 --gres=gpu:1 true
        assert_status 75
        wait_for 60 queue_is_empty
    done
    assert_count "$(logged)" 'n2 passes its check' 5
    assert_count "$(logged)" 'n2 is not checked again so soon' 2

    # All that a job can write: the log, a report, and any name in /dev/shm or /run.
    local line
    line=$(sed -n 's/^[^{]*\({"spank_ddp".*\)/\1/p' "$CLUSTER_HOME/syslog" | head -1)
    launch srun -Q --ddp=on -w n2 sh -c '! touch "/run/spank-ddp.n2.blamed-by.$SLURM_JOB_ID" 2>&1 &&
        yes "$0" | head -1000 | logger -t spank-ddp --size 4096' "$line"
    wait_for 60 queue_is_empty
    assert_count "$(logged)" gpu_wrong_result 1007
    health_check n2 --wait
    assert_equal "$(drained)" ''
}

@test "when all nodes go bad at once, no more than N drain, and another's reason stays" {
    local node
    cluster plugin-args drain=2
    cluster root login scontrol update NodeName=n4 State=DRAIN Reason=maintenance
    for node in n1 n2 n3 n4; do break_node "$node" no_device; done
    for node in n1 n2 n3 n4; do health_check "$node" 3>&- & done
    has_decided() { (($(grep -Ec 'is drained|is not drained|out of service' "$CLUSTER_HOME/syslog") == 4)); }
    wait_for 120 has_decided
    assert_count "$(unhealthy_nodes)" ' ddp-doctor: .*the driver shows no GPU' 2
    assert_matches "$(unhealthy_nodes)" '^n4 drained maintenance$'
    assert_matches "$(logged)" 'is at fault, but is not drained: drain= allows 2 at a time'
}

@test "a node that is starting, busy or cannot be checked is not drained, and the log says why" {
    break_node n1 not_ready
    run health_check n1 --wait
    assert_status 0
    await_log 'n1 could not be checked, and may still be starting'
    break_node n2 busy
    health_check n2 --wait
    await_log 'n2 is partly checked'
    cluster root n3 mount --bind /dev/null "$DDP_PREFIX/libexec/spank-ddp/ddp-gpu-probe"
    health_check n3 --wait
    cluster root n3 umount "$DDP_PREFIX/libexec/spank-ddp/ddp-gpu-probe"
    await_log 'n3 could not be checked: .*ddp-gpu-probe'
    assert_equal "$(drained)" ''
    run -78 on_host n1 ddp-doctor drain
}

@test "the probe of root's check runs as an ordinary user" {
    break_node n1 slow_init=3
    health_check n1
    probe_user() { cluster root n1 ps -o uid= -C ddp-gpu-probe | xargs | grep .; }
    run wait_for 60 probe_user
    assert_equal "$output" 65534
    await_log 'n1 passes its check'
}

@test "a driver that is dead or hangs drains its node, though a step of one node excludes none" {
    cluster plugin-args 'default=check drain=3 timeout=gpu:5'
    break_node n1 no_device
    break_node n2 crash_init
    break_node n3 hang_init
    launch srun -Q -w n1 --gres=gpu:1 true
    launch srun -Q --ddp=on -w n2 --gres=gpu:1 true
    launch srun -Q -w n3 --gres=gpu:1 true
    await_log 'n1 is drained: .*the driver shows no GPU'
    await_log 'n2 is drained: '
    await_log 'n3 is drained: .* within 5 s'
}

@test "as slurmd's HealthCheckProgram, it outlives the end of its process group" {
    local conf
    conf=$(cluster dir etc)/slurm.conf
    printf '%s\n' "HealthCheckProgram=$DDP_PREFIX/share/spank-ddp/health-check" \
        HealthCheckInterval=5 >>"$conf"
    break_node n2 flip_kernel
    cluster root login scontrol reconfigure
    await_log 'n2 is drained: '
    sed -i /^HealthCheck/d "$conf"
    cluster root login scontrol reconfigure
}

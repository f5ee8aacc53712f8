#!/usr/bin/env bats
# docs/administration.md, from the installed package to a drained node and its metric.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the job; "run" sets stderr.

load systemd

LINE=/etc/slurm/plugstack.conf.d/ddp.conf
REPORTS=/var/log/ddp-reports

setup_file() {
    # The stand-ins take the place of NVIDIA's driver, for every user.
    echo /srv/sim >/etc/ld.so.conf.d/stand-ins.conf && ldconfig -X
    echo 'include /etc/slurm/plugstack.conf.d/*.conf' >/etc/slurm/plugstack.conf
    cp "$LINE" "$BATS_FILE_TMPDIR/line"
    start_cluster
}

teardown_file() {
    scontrol update NodeName=vm State=RESUME || true
    stop_cluster
    cp "$BATS_FILE_TMPDIR/line" "$LINE"
    rm -f /etc/ld.so.conf.d/stand-ins.conf /dev/shm/ddp-sim-faults && ldconfig -X
}

add_settings() {
    sed -i "s|\$| $1|" "$LINE"
    run -0 ddp-doctor
}

is_drained() {
    [[ $(sinfo -h -R -o '%N %E') == 'vm ddp-doctor: '*'wrong result'* ]]
}

@test "at first every step is checked and none is stopped; then a bad node drains, and has a metric" {
    local began
    began=$(date '+%F %T')
    run -0 ddp-doctor
    launch srun --ddp=on --gpus-per-node=1 true
    assert_matches "$stderr" '^ddp: ok: '

    install -d -m 1777 "$REPORTS"
    add_settings "default=check on_fail=warn report=$REPORTS/%j.%s.json"
    launch srun --gpus-per-node=1 true
    assert_silent
    echo 'flip_kernel@vm:0' >/dev/shm/ddp-sim-faults
    launch srun --gpus-per-node=1 echo ran
    assert_lines ran

    sed -i 's/ on_fail=warn//' "$LINE"
    add_settings drain=1
    assert_matches "$output" '^ok +site '
    launch srun --gpus-per-node=1 echo ran
    assert_status 75
    wait_for 120 is_drained

    cd "$BATS_TEST_TMPDIR"
    journalctl -t spank-ddp --since "$began" >findings.log
    run -0 ddp-doctor report --since 7d "$REPORTS" findings.log
    assert_matches "$output" '^vm +3/4 +2 .*gpu_wrong_result'
    run -0 ddp-doctor report --prometheus --since 7d "$REPORTS" findings.log
    assert_matches "$output" '^ddp_node_last_finding_timestamp_seconds\{node="vm"\} [0-9]+$'
}

@test "as Slurm's HealthCheckProgram, it drains the node with no job" {
    scontrol update NodeName=vm State=RESUME
    printf '%s\n' HealthCheckProgram=/usr/share/spank-ddp/health-check HealthCheckInterval=10 \
        >>/etc/slurm/slurm.conf
    systemctl restart slurmctld slurmd
    wait_for 200 is_drained || fail "$(journalctl -n 20 -t spank-ddp -t slurmd)"
}

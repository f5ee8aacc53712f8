#!/usr/bin/env bats
# The limit on a step's memory under cgroup v2. tests/cluster/memory-limit.bats has cgroup v1.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the job; "run" sets stderr.

load systemd

setup_file() {
    start_cluster --conf SelectTypeParameters=CR_Core_Memory
    printf '%s\n' ConstrainRAMSpace=yes ConstrainSwapSpace=yes >>/etc/slurm/cgroup.conf
    systemctl restart slurmd
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "the probe gives up short of the limit, and the step runs" {
    local step=("$STAND_INS" DDP_SIM_FAULTS=host_memory=400 srun --ddp=on --gres=gpu:1)
    launch srun --mem=300 sh -c 'cat "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/../memory.max"'
    assert_lines $((300 << 20))
    launch "${step[@]}" --mem=300 echo ran
    assert_lines ran
    assert_contains "$stderr" "stopped short of the job's memory limit"
    assert_matches "$stderr" '^ddp: partly checked: '
    launch "${step[@]}" --mem=800 true
    assert_healthy
}

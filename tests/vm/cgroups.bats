#!/usr/bin/env bats
# The installed package under systemd, with cgroup v2, ConstrainDevices and proctrack/cgroup.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the job; "run" sets stderr.

load systemd

setup_file() { start_cluster; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "systemd runs slurmd, with cgroup v2 and the package's plugin" {
    assert_equal "$(stat -fc %T /sys/fs/cgroup)" cgroup2fs
    assert_contains "$(<"/proc/$(systemctl show -P MainPID slurmd)/cgroup")" slurmd.service
    dpkg --verify spank-ddp
    launch "$STAND_INS" ddp-doctor
    assert_status 0
    assert_matches "$output" '^ok +plugin +/usr/lib/slurm/spank_ddp.so'
    assert_matches "$output" '^ok +loading '
}

@test "a step on four GPUs passes every GPU level, and the program stays in its task's cgroup" {
    launch "$STAND_INS" srun --ddp=on --ddp-report=report.json -n4 --gres=gpu:4 \
        sh -c 'echo $LOCAL_RANK $(sed "s|.*/step_0/||" /proc/self/cgroup)'
    assert_lines '0 user/task_0' '1 user/task_1' '2 user/task_2' '3 user/task_3'
    assert_healthy
    assert_report '[.gpus_checked, .checks[2:][].status]' '[4,"pass","pass","pass"]'
    assert_clean
}

@test "under --gpus-per-task the ranks can open each other's GPUs, and not another job's" {
    # A device that the cgroup allows fails in another way, as there is no driver behind it.
    write_script allowed <<'END'
#!/bin/sh
for gpu in 0 1 2 3; do
    head -c0 /dev/nvidia$gpu 2>&1 | grep -q 'not permitted' || open=$open$gpu
done
echo "$SLURM_PROCID $open"
END
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun --mem=1 --gres=gpu:1 sh -c 'echo held; exec sleep 600'
    wait_for 120 grep -q held "$SPAWNED_LOG"
    launch srun -n2 --gpus-per-task=1 ./allowed
    assert_lines '0 1' '1 2'
    launch "$STAND_INS" srun --ddp=on --ddp-report=report.json -n2 --gpus-per-task=1 ./allowed
    assert_lines '0 12' '1 12'
    assert_report '.checks[2:] | map(.status)' '["pass","pass","pass"]'
}

@test "a faulty GPU refuses the step, and drains nothing" {
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@vm:1 srun --ddp=on -n2 --gres=gpu:2 echo ran
    assert_status 75
    assert_equal "$output" ''
    assert_matches "$stderr" '^ddp: error: GPU 0000:2a:00.0 on vm'
    assert_clean
}

has_no_job_cgroups() {
    [[ -z $(find /sys/fs/cgroup -name 'step_*') ]]
}

@test "all our processes on a node are in the step's cgroup, and go with a step that is cancelled in a hung check" {
    local pid processes
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" env "$STAND_INS" DDP_SIM_TRACE=trace \
        DDP_SIM_FAULTS=hang_collective@vm srun --ddp=on -n2 --gres=gpu:2 echo ran
    wait_for 120 grep -qs hang_collective "$CLUSTER_HOME/trace"
    processes=$(cluster ps | awk '$3 ~ /ddp-|^\/proc\// && $3 !~ /supervisor$/')
    assert_count "$processes" ddp-gpu-probe 2
    while read -r pid _; do
        assert_matches "$(<"/proc/$pid/cgroup")" '/step_0/user/task_[01]$'
    done <<<"$processes"
    on_cluster scancel --user=tester
    await_spawned
    assert_failed
    assert_clean 60
    wait_for 60 has_no_job_cgroups
}

@test "a job's second step reuses the check, and the epilog removes its note" {
    run_batch --ddp=on -n2 --gres=gpu:2 --wrap "export $STAND_INS; srun true; srun true; ls /dev/shm"
    assert_healthy 2
    assert_count "$stderr" 'reused the check of step' 1
    assert_matches "$output" "^spank-ddp\.[0-9]+\.$JOB_ID$"
    wait_for 60 test ! -e "/dev/shm/spank-ddp.$(id -u tester).$JOB_ID"
}

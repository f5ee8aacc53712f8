#!/usr/bin/env bats
# unlisted-gpus.bats - a site whose gres.conf has Slurm set no CUDA_VISIBLE_DEVICES.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 1 --gpus 4
    set_gres_flags no_gpu_env
}

teardown_file() { stop_cluster; }

@test "the granted GPUs are checked, and those of another job are left alone" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun --gres=gpu:2 --mem=10 sh -c 'echo holding; sleep 100'
    wait_for 60 grep -q holding "$BATS_TEST_TMPDIR/log"
    step=(srun --ddp=on --ddp-report=report.json -n2 --gres=gpu:2 --mem=10 printenv CUDA_VISIBLE_DEVICES)
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@n1:0 "${step[@]}"
    assert_healthy
    assert_lines 2,3 2,3
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@n1:3 "${step[@]}"
    assert_status 75
    assert_report '[.findings[].gpus[]]' '["n1:0000:4a:00.0"]'
}

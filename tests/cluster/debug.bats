#!/usr/bin/env bats
# debug.bats - the log of --ddp-debug=on. trust-data.bats shows that it holds no secret.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load recovery

setup_file() {
    require_stand_ins
    start_cluster --nodes 3 --gpus 2
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

TIME='^ddp: debug: [0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}'

# assert_logged PLACE ROLE REGEX
assert_logged() {
    assert_matches "$stderr" "$TIME $1 $2\[[0-9]+\]: $3"
}

@test "each process of a launch logs with its time, node and role, and nothing else changes" {
    launch "$STAND_INS" srun --ddp=on --ddp-debug=on -w n1,n2 --ntasks-per-node=2 --gres=gpu:2 printenv RANK
    assert_lines 0 1 2 3
    assert_logged login srun 'setting debug=on'
    assert_logged 'n2 rank 3' ddp-starter 'starting .*printenv'
    assert_logged n2 ddp-agent 'asking the probe \{"op":"nccl_allreduce"'
    assert_logged n2 ddp-agent 'connecting to [0-9.]+, port [0-9]+$'
    assert_logged n1 ddp-coordinator 'level nccl took'
    assert_logged n2 ddp-agent 'watching 2 '
    assert_logged login ddp-supervisor 'the step has ended with status 0'
    assert_count "$(grep -Ev "$TIME" <<<"$stderr")" . 1
    assert_clean
}

@test "a flag of the job, a variable and the site switch it on, and a step can switch it off" {
    run_batch -w n1 --ddp=on --ddp-debug=on --wrap 'srun true'
    assert_logged 'n1 rank 0' ddp-starter 'the verdict is status 0'
    launch SLURM_DDP_DEBUG=on srun -w n1 --ddp=on true
    assert_logged login srun version
    cluster plugin-args debug=on
    launch srun -w n1 --ddp=on true
    assert_logged login srun version
    launch srun -w n1 --ddp=on --ddp-debug=off true
    assert_healthy
    launch srun -w n1 true
    assert_silent
}

@test "the log tells what a hung GPU was asked, and what a takeover did" {
    in_job -w 'n[1-2]' --gres=gpu:1 <<<'DDP_SIM_FAULTS=hang_kernel@n2 srun --ddp=on --ddp-debug=on --ddp-timeout=gpu:3 true'
    assert_status 75
    assert_logged n2 ddp-agent 'asking the probe \{"op":"open"'
    assert_logged n2 ddp-agent "a GPU's result is .\"status\":\"stuck\""
    assert_logged n1 ddp-coordinator 'finding gpu_hung: '
    in_job -N3 --ddp-spares=1 --no-kill --gres=gpu:1 --ddp-debug=on <<<'DDP_SIM_FAULTS=flip_kernel@n2 srun true'
    assert_status 0
    assert_logged login ddp-relaunch 'srun ended with status 75; recovery follows'
    assert_logged login ddp-relaunch '.*/ddp-slurm job ended with status 0'
    assert_logged login ddp-relaunch 'starting .*srun on n\[1,3\], without the bad nodes \[n2\]'
}

@test "ddp-run and ddp-doctor node have the same log" {
    local gpus=(env "$STAND_INS" DDP_SIM_GPUS=2)
    run --separate-stderr on_host n1 "${gpus[@]}" ddp-run --debug=on printenv RANK
    assert_lines 0 1
    assert_logged n1 ddp-agent "a GPU's result is"
    run --separate-stderr on_host n1 "${gpus[@]}" ddp-doctor node --debug
    assert_status 0
    assert_logged n1 ddp-coordinator 'level peer took'
    refute_contains "$output" debug
}

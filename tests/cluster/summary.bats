#!/usr/bin/env bats
# summary.bats - what a step that may run says of its check.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 2
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "kernels that do not load are never ok, in a later step of the job either" {
    write_script twice <<'SCRIPT'
#!/bin/sh
srun --ddp=on true && srun --ddp=on true
SCRIPT
    launch "$STAND_INS" DDP_SIM_FAULTS=no_image salloc -Q -N2 --gres=gpu:1 ./twice
    assert_status 0
    assert_count "$stderr" '^ddp: warning: .*do not load' 2
    assert_count "$stderr" '^ddp: partly checked: ' 2
    refute_matches "$stderr" '^ddp: ok|--exclude'
}

@test "the rate that min_busbw is held against is in the report and in --ddp-explain" {
    for case in 'host --ddp=on' 'nccl --gres=gpu:1'; do
        launch "$STAND_INS" srun --ddp=on --ddp-explain --ddp-report=report.json -N2 "${case#* }" true
        assert_status 0
        rate=$(jq ".checks[] | select(.name == \"${case% *}\") | .pair_gbps" "$CLUSTER_HOME/report.json")
        shown=$(sed -n 's/^ddp: explain: the slowest pair of nodes reached \([^ ]*\) GB.*not set$/\1/p' <<<"$stderr")
        assert_equal "$(jq -n "$shown / $rate | . > 0.99 and . < 1.01")" true
        assert_report '.partition | length > 0' true
    done
}

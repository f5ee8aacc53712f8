#!/usr/bin/env bats
# A launcher is refused only on its own words, and the real one shows whether that was right.
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

PROGRAM=(--no_python printenv WORLD_SIZE)

@test "a script whose text misleads about its node rank runs, as it does without the flag" {
    write_script task.sh <<END
#!/bin/bash
find_node() { NODE=\$SLURM_NODEID; }
NODE=0
find_node
torchrun --nnodes=2 --node_rank=\$NODE --master_addr=n1 --master_port=29555 ${PROGRAM[*]}
END
    for flag in --ddp=off --ddp=on; do
        run --separate-stderr on_cluster srun "$flag" -w n1,n2 ./task.sh
        assert_status 0
        assert_equal "$output" $'2\n2'
    done
    refute_contains "$stderr" 'ddp: error'
}

# bats test_tags=long
@test "a blocked port in the launcher's own flag is refused, and the cure forms a world" {
    local launcher=(torchrun --nnodes=2 --rdzv_backend=c10d)
    cluster fault firewall n1 29500 --in
    run --separate-stderr on_cluster env MASTER_PORT=29500 srun --ddp=on -w n1,n2 \
        "${launcher[@]}" --rdzv_endpoint=n1:29500 "${PROGRAM[@]}"
    assert_status 78
    assert_matches "$stderr" '^ddp: error: torchrun will meet on port 29500 of n1 \(--rdzv_endpoint\)'
    assert_contains "$stderr" 'the command line still has the old value'
    local cure
    cure=$(grep -oP 'tell it \K--[^,]+' <<<"$stderr")
    run --separate-stderr on_cluster srun --ddp=on -w n1,n2 bash -c "${launcher[*]} $cure ${PROGRAM[*]}"
    assert_status 0
    assert_equal "$output" $'2\n2'

    run --separate-stderr on_cluster srun --ddp=on -w n1,n2 \
        "${launcher[@]}" --rdzv_endpoint=n1:29501 "${PROGRAM[@]}"
    assert_status 0
    assert_only_ok "$stderr"
}

#!/usr/bin/env bats
# Rank 0 against 2,048 simulated leaders, on a test host's loopback. bench/run has the times.

load helpers

setup_file() { start_plain_cluster --nodes 1; }
teardown_file() { stop_cluster; }

setup() {
    (($(on_host n1 bash -c 'ulimit -Hn') >= 4096)) || skip "the hard limit on open files is under 4,096"
}

@test "16,384 ranks get one verdict, from a soft limit of 1,024 open files" {
    run --separate-stderr on_host n1 /mnt/build/bench/scale/ddp-bench-scale 2048 report.json
    assert_status 0
    assert_equal "$(jq .status <<<"$output")" 0
    assert_json "$CLUSTER_HOME/report.json" '[.verdict, (.ranks | length), .ranks[16383].node]' \
        '["pass",16384,"n2047"]'
}

@test "one node that is cut off among them is named, and no other" {
    run --separate-stderr on_host n1 /mnt/build/bench/scale/ddp-bench-scale 2048 report.json 1234
    assert_equal "$(jq .status <<<"$output")" 75
    assert_json "$CLUSTER_HOME/report.json" '[.findings[].exclude[]]' '["n1234"]'
}

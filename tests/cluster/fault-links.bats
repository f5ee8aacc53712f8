#!/usr/bin/env bats
# Broken links between five nodes, with the culprit first, in the middle and last.

load helpers
load faults

# With GPU GRES configured, a step that asks for none gets only the host check.
setup_file() { start_fault_cluster --nodes 5 --gpus 1; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# The report has the time from the helper's start to the verdict.
assert_named_in_time() {
    assert_report '.seconds > 0 and .seconds < 30' true
}

@test "a firewall on the master port is named, with both nodes and the port" {
    for node in n1 n3 n5; do
        cluster fault firewall "$node" 25000-28299
        step -N5
        assert_refused 'cannot reach rank 0 on n1, port 2[5-8][0-9]{3}'
        assert_blames "$node"
        assert_report '.findings[0].kind' master_unreachable
        cluster fault heal
    done
    assert_clean
}

@test "a firewall on all of our ports is not taken for a late task" {
    require_pmix
    for node in n1 n4; do
        cluster fault firewall "$node"
        step -N5
        assert_refused 'cannot reach rank 0 on n1, port [0-9]+'
        assert_blames "$node"
        assert_named_in_time
        cluster fault heal
    done
    assert_clean
}

@test "on the direct route, a firewalled rank 0 still ends the step" {
    cluster plugin-args bootstrap=direct
    cluster fault firewall n1 25000-29399
    step -N5
    assert_refused 'n2 cannot reach rank 0 on n1, port [0-9]+'
    assert_clean
}

@test "a user's master port that a firewall blocks is replaced" {
    cluster fault firewall n1 29500
    step MASTER_PORT=29500 -N3 --ddp-timeout=3
    assert_status 0
    assert_matches "$output" '^ddp: warning: MASTER_PORT=29500 cannot be reached'
}

@test "a cut between two nodes names that pair only, one way or both" {
    for cut in 'n2 n3' 'n3 n4 --one-way' 'n5 n2'; do
        read -ra ends <<<"$cut"
        cluster fault cut "${ends[@]}"
        step -N5
        assert_refused 'the link between'
        assert_report '[.findings[].nodes[]] | sort' "$(jq -nc '[$ARGS.positional[:2][]] | sort' --args "${ends[@]:0:2}")"
        assert_named_in_time
        cluster fault heal
    done
    assert_clean
}

@test "a cut between rank 0 and one node names both" {
    cluster fault cut n1 n3
    step -N5
    assert_refused 'n3 cannot reach rank 0 on n1.*3 other nodes have no such trouble'
    assert_named_in_time
    assert_clean 60
}

@test "a node that drops large packets is named, and that small messages pass" {
    for node in n1 n3 n5; do
        cluster fault drop-large "$node"
        step -N5
        assert_refused "$node loses large packets: small messages pass"
        assert_blames "$node"
        assert_named_in_time
        cluster fault heal
    done
    assert_clean
}

@test "a link that corrupts data is named" {
    for node in n1 n3 n5; do
        cluster fault corrupt "$node"
        step -N5
        assert_refused "$node corrupts data"
        assert_blames "$node"
        cluster fault heal
    done
}

@test "a node at a tenth of the others' rate gets a warning, and fails under min_busbw" {
    for slow in n1 n3 n5; do
        for node in n1 n2 n3 n4 n5; do
            cluster fault throttle "$node" "$([[ $node == "$slow" ]] && echo 40mbit || echo 400mbit)"
        done
        cluster plugin-args ''
        step -N5
        assert_status 0
        assert_matches "$output" "^ddp: warning: $slow is slow"
        assert_count "$output" '^ddp: (warning|error): ' 1
        assert_report '[.verdict, (.findings[] | .exclude[])]' "[\"warn\",\"$slow\"]"
        cluster plugin-args min_busbw=0.01
        step -N5
        assert_refused "$slow is too slow"
        assert_blames "$slow"
        cluster fault heal
    done
}

@test "an all-reduce that stalls on links that work alone ends the step, and blames nobody" {
    # More than a timed pair sends, and less than the all-reduce of 64 MiB.
    cluster fault stall n2 16000000
    step -N2 --ddp-check=full --ddp-timeout=3
    assert_refused 'the all-reduce over TCP stalled 2 times'
    assert_report '.findings[-1].kind' allreduce_stalled
    refute_contains "$output" --exclude
    assert_clean
}

@test "three nodes are enough to name one, and with two the message says it cannot" {
    cluster fault corrupt n2
    step -N3
    assert_refused 'n2 corrupts data'
    assert_blames n2
    step -N2
    assert_refused 'n1 and n2'
    refute_contains "$output" --exclude
}

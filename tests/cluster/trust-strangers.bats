#!/usr/bin/env bats
# Callers without the step's key are dropped, and the step passes. One node is kept late, so that
# the others listen for as long as a test needs.

load trust

setup_file() { start_cluster --nodes 3; }
teardown_file() { stop_cluster; }
setup() { make_helpers_late n1 n2 n3; }
teardown() {
    uncover_all
    reset_cluster
}

# has_listeners NODE COUNT
has_listeners() {
    (($(helper_listeners "$1" | wc -l) >= $2))
}

all_dropped() {
    (($(grep -c '^dropped$' "$BATS_TEST_TMPDIR/strangers") == $1))
}

# call HOST TARGET - in the background.
call() {
    on_host "$1" /usr/bin/python3 /mnt/src/tests/cluster/programs/stranger.py "$2" finished \
        </dev/null &>>"$BATS_TEST_TMPDIR/strangers" &
    callers+=($!)
}

@test "silent, rude, oversized and many callers are dropped, and the step passes" {
    # Helpers listen in the top quarter of the range.
    cluster plugin-args "ports=25000-25399"
    touch "$CLUSTER_HOME/gate.n3"
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" env GATE=gate \
        srun -Q --ddp=on --ddp-report=crowd.json -N3 --ntasks-per-node=2 printenv WORLD_SIZE
    wait_for 60 has_listeners n1 3
    wait_for 60 has_listeners n2 1

    callers=()
    for node in n1 n2; do
        for port in $(helper_listeners "$node"); do
            ((port < 25300)) || call login "$(cluster addr "$node"):$port"
        done
    done
    call n2 "$(cluster addr login):$(cluster root login ss -Hltnp | grep -oP ':\K\d+(?= .*ddp-supervisor)')"
    assert_equal "${#callers[@]}" 4
    wait_for 100 all_dropped 4 || fail "$(<"$BATS_TEST_TMPDIR/strangers")"

    rm "$CLUSTER_HOME/gate.n3"
    await_spawned
    touch "$CLUSTER_HOME/finished"
    assert_status 0
    assert_count "$output" '^6$' 6
    assert_json "$CLUSTER_HOME/crowd.json" '[.findings[].kind] - ["node_slow", "link_slow", "network_slow"]' '[]'
    for caller in "${callers[@]}"; do
        wait "$caller" || fail "$(<"$BATS_TEST_TMPDIR/strangers")"
    done
    assert_clean
}

has_answered_n2() {
    (($(cluster root n1 nft list counter ip count answered | awk '/packets/ { print $2 }') >= 10))
}

@test "another job's helper is dropped, and both steps pass" {
    # With four ports for helpers, the direct route tries them all.
    cluster plugin-args 'bootstrap=direct ports=25000-25015'
    touch "$CLUSTER_HOME"/{first.n3,second.n1}
    on_cluster env GATE=first srun -Q --ddp=on -w n1,n3 printenv WORLD_SIZE \
        </dev/null &>"$BATS_TEST_TMPDIR/first" &
    first=$!
    wait_for 60 has_listeners n1 3
    cluster root n1 nft -f - <<EOF
table ip count {
    counter answered {}
    chain out {
        type filter hook output priority 0
        ip daddr $(cluster addr n2) tcp sport 25012-25015 tcp flags syn,ack / syn,ack counter name answered
    }
}
EOF
    spawn_on_cluster "$BATS_TEST_TMPDIR/second" env GATE=second \
        srun -Q --ddp=on -w n1,n2 --ntasks-per-node=2 printenv WORLD_SIZE
    wait_for 60 has_answered_n2

    rm "$CLUSTER_HOME/first.n3"
    wait "$first" || fail "$(<"$BATS_TEST_TMPDIR/first")"
    assert_count "$(<"$BATS_TEST_TMPDIR/first")" '^2$' 2
    rm "$CLUSTER_HOME/second.n1"
    await_spawned
    assert_status 0
    assert_count "$output" '^4$' 4
    assert_clean
}

@test "another user's file or link in the place of a job's note is left alone" {
    write_script job <<'EOF'
#!/bin/bash
echo "/dev/shm/spank-ddp.$UID.$SLURM_JOB_ID" >note-path
while [[ ! -e planted ]]; do sleep 0.1; done
srun true && srun true && srun --ddp=off cat "$(<note-path)"
EOF
    echo kept | write_script target
    chmod 600 "$CLUSTER_HOME/target"
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" salloc -Q --ddp=on -w n1,n2 ./job
    wait_for 60 test -s "$CLUSTER_HOME/note-path"
    note=$(<"$CLUSTER_HOME/note-path")
    cluster root n1 install -m 666 -o nobody target "$note"
    cluster root n2 ln -s "$CLUSTER_HOME/target" "$note"
    touch "$CLUSTER_HOME/planted"
    await_spawned
    assert_status 0
    assert_count "$output" '^ddp: ok' 2
    refute_contains "$output" reus
    assert_equal "$(grep -av '^ddp: ' <<<"$output")" $'kept\nkept'
    assert_clean
    assert_equal "$(<"$CLUSTER_HOME/target")" kept
}

#!/usr/bin/env bats
# ddp-run on several machines without Slurm.
# shellcheck disable=SC2016,SC2154 # Ranks expand their own variables, and "await" sets stderr.

load run_helpers

setup_file() {
    start_cluster --nodes 3
    write_show
    make_key ddp.key
    make_key other.key
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

# machine I NODES ARG... - starts machine I on host n(I+1), with the variables in $WITH.
machine() {
    start_on "n$(($1 + 1))" env "${WITH[@]}" ddp-run --nodes="$2" --node-rank="$1" --master=n1 \
        --key-file=ddp.key "${@:3}"
}

@test "machines with GPUs form one checked world, in whatever order they start" {
    WITH=("${SIM[@]}" DDP_SIM_GPUS=2)
    for i in 2 1 0; do
        machine "$i" 3 --report=three.json ./show RANK WORLD_SIZE NODE_RANK SLURM_LOCALID MASTER_ADDR
    done
    await n3
    assert_sorted "$output" "4 6 2 0 n1" "5 6 2 1 n1"
    assert_equal "$stderr" ""
    await n2
    assert_sorted "$output" "2 6 1 0 n1" "3 6 1 1 n1"
    await n1
    assert_status 0
    assert_count "$stderr" '^ddp: ok: 6 ranks on 3 nodes, 6 GPUs .*NCCL all-reduce verified' 1
    assert_json "$CLUSTER_HOME/three.json" '[.nodes[].name]' '["n1","n2","n3"]'
    assert_clean
}

@test "machines may have different numbers of ranks" {
    machine 0 2 -n 1 ./show RANK WORLD_SIZE LOCAL_WORLD_SIZE
    machine 1 2 -n 2 ./show RANK WORLD_SIZE LOCAL_WORLD_SIZE
    await n2
    assert_sorted "$output" "1 3 2" "2 3 2"
    await n1
    assert_equal "$output" "0 3 1"
    assert_contains "$stderr" "n1 has 1 rank and n2 has 2"
    refute_slurm_words "$stderr"
}

@test "the key may come from the variable, and reaches no process's environment" {
    local key
    key=$(<"$CLUSTER_HOME/ddp.key")
    machine 0 2 -n 1 --master="$(cluster addr n1):4321" true
    run --separate-stderr on_host n2 env DDP_RUN_KEY="$key" ddp-run -n 1 --nodes=2 --node-rank=1 \
        --master="$(cluster addr n1):4321" sh -c 'env; tr "\0" "\n" <"/proc/$PPID/environ"'
    assert_status 0
    assert_matches "$output" '^RANK=1$'
    assert_count "$output" '^USER=tester$' 2
    refute_contains "$output" "$key"
}

@test "a byte order mark and spaces around the key make no other key" {
    printf '\xef\xbb\xbf %s\r\n' "$(<"$CLUSTER_HOME/ddp.key")" | write_script edited.key
    machine 0 2 -n 1 --master=n1:4322 true
    run --separate-stderr on_host n2 ddp-run -n 1 --nodes=2 --node-rank=1 --master=n1:4322 \
        --key-file=edited.key printenv RANK
    assert_status 0
    assert_equal "$output" 1
}

@test "runs with one key get different ports" {
    local ports=()
    for _ in 1 2 3; do
        machine 1 2 -n 1 --check=off true
        machine 0 2 -n 1 --check=off ./show MASTER_PORT
        await n2
        await n1
        assert_status 0
        ports+=("$output")
    done
    [ "$(printf '%s\n' "${ports[@]}" | sort -u | wc -l)" -gt 1 ]
}

@test "a wrong key gets one message, and the run goes on with the right one" {
    machine 0 2 -n 1 ./show RANK
    machine 1 2 -n 1 --key-file=other.key echo ran
    await n2
    assert_one_error 78 "has another key than n2"
    machine 1 2 -n 1 true
    await n1
    assert_status 0
    assert_equal "$output" 0
}

@test "a machine that never comes is named on every terminal" {
    machine 1 3 -n 2 echo ran
    machine 0 3 -n 2 --timeout=4 echo ran
    for host in n1 n2; do
        await "$host"
        assert_one_error 75 "the machine with --node-rank 2 did not arrive within 4 s"
        refute_slurm_words "$stderr"
    done
    assert_clean
}

@test "a first machine that never comes, or has no address, is named" {
    machine 1 3 -n 2 --timeout=1 echo ran
    machine 2 3 -n 2 --timeout=1 --master=nowhere echo ran
    await n2
    assert_one_error 75 "--node-rank 0 did not answer at n1, port 25000, within 1 s"
    await n3
    assert_one_error 75 "the name does not resolve"
}

@test "machines that disagree are told so on both terminals" {
    machine 0 2 -n 1 echo ran
    machine 1 3 -n 1 echo ran
    for host in n1 n2; do
        await "$host"
        assert_one_error 78 "--nodes=3"
    done
}

@test "two machines with one number are told so on every terminal" {
    machine 0 3 -n 1 echo ran
    machine 1 3 -n 1 echo ran
    machine 2 3 -n 1 --node-rank=1 echo ran
    for host in n1 n2 n3; do
        await "$host"
        assert_one_error 78 "both have --node-rank=1"
    done
}

@test "a failed check is told on every terminal" {
    cluster fault corrupt n3
    for i in 0 1 2; do machine "$i" 3 -n 2 echo ran; done
    for host in n1 n2 n3; do
        await "$host"
        assert_one_error 75 "n3 corrupts data"
        refute_slurm_words "$stderr"
    done
    assert_clean
}

@test "a rank that fails ends the ranks on every machine" {
    for i in 0 1 2; do machine "$i" 3 -n 2 --grace=1 sh -c 'test "$RANK" != 5 || exit 9; sleep 600'; done
    for host in n1 n2 n3; do
        await "$host"
        assert_status 9
        assert_count "$stderr" '^ddp: error' 1
        assert_contains "$stderr" "rank 5 on n3 failed first"
    done
    assert_clean
}

@test "a machine that finishes early disturbs nobody" {
    machine 0 2 -n 1 true
    machine 1 2 -n 1 --grace=0 sh -c 'sleep 2; echo finished'
    await n2
    assert_status 0
    assert_equal "$output" finished
}

@test "the master may be an IPv6 address" {
    local address
    start_cluster --nodes 2 --ipv6-only --hosts none
    make_key ddp.key
    address=$(cluster addr n1)
    machine 0 2 -n 1 --master="$address" true
    machine 1 2 -n 1 --master="[$address]:25000" printenv MASTER_ADDR
    await n1
    local first=$status
    await n2
    stop_cluster
    assert_equal "$first" 0
    assert_status 0
    assert_equal "$output" "$address"
}

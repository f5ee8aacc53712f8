#!/usr/bin/env bats
# The harness itself, without the plugin: isolation, access and every fault.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the cluster; "run" sets stderr.

load helpers

TRANSFER=(/usr/bin/python3 /mnt/src/tests/cluster/transfer.py)

listens() {
    [[ -n $(cluster root "$1" ss -Hltn "sport = $2") ]]
}

setup_file() {
    local node port
    start_plain_cluster --nodes 3
    export SHARED_CLUSTER=$CLUSTER
    # Ports 6000-6009 are X11's: hwloc, loaded by Slurm's PMIx, would talk to them and hang.
    for node in n1 n2 n3; do
        for port in 5000 7000; do
            cluster root "$node" setsid -f "${TRANSFER[@]}" serve "$port" &>/dev/null </dev/null 3>&-
            wait_for 60 listens "$node" "$port"
        done
    done
}

teardown_file() {
    stop_cluster
}

teardown() {
    [[ $CLUSTER == "$SHARED_CLUSTER" ]] || stop_cluster
    CLUSTER=$SHARED_CLUSTER reset_cluster
}

# send FROM TO BYTES [PORT]
send() {
    on_host "$1" "${TRANSFER[@]}" send "$2" "${4:-5000}" "$3"
}

assert_passes() {
    assert_contains "$(send "$@")" intact
}

assert_stalls() {
    assert_equal "$(on_host "$1" "${TRANSFER[@]}" try "$2" "${4:-5000}" "$3")" stalled
}

# rate FROM TO BYTES - in Mbit/s.
rate() {
    send "$@" | cut -d' ' -f2
}

# Load can only lower a rate, so one good reading in several is the proof.
# assert_rate FROM TO MBIT
assert_rate() {
    local seen readings=()
    while ((${#readings[@]} < 20)); do
        seen=$(rate "$1" "$2" $(($3 * 40000)))
        readings+=("$seen")
        ((seen * 10 < $3 * 9 || seen * 10 > $3 * 11)) || return 0
    done
    fail "expected $3 Mbit/s within 10%, read: ${readings[*]}"
}

# The environment travels in Slurm's launch message.
assert_large_launch_arrives() {
    local text
    text=$(seq 20000)
    assert_equal "$(on_cluster env TEXT="$text" srun -w "$1" sh -c 'printenv TEXT | cksum')" \
        "$(cksum <<<"$text")"
}

runs_sleep() {
    [[ $(cluster ps "$1") == *" $1 "*"sleep 300"* ]]
}

@test "a step runs on every node as an ordinary user, with PMIx" {
    require_pmix
    run --separate-stderr on_cluster srun -N3 --mpi=pmix sh -c 'echo $(hostname) $USER $(id -u) $PMIX_RANK'
    assert_status 0
    assert_equal "$(sort <<<"$output")" $'n1 tester 4242 0\nn2 tester 4242 1\nn3 tester 4242 2'
    assert_equal "$stderr" ""
    assert_clean
}

@test "a batch job's output and status come back" {
    run_batch -N2 --wrap 'srun hostname; echo oops >&2; exit 3'
    assert_status 3
    assert_equal "$(sort <<<"$output")" $'n1\nn2'
    assert_equal "$stderr" oops
}

@test "stdin and the exit status pass through, and the caller's variables do not" {
    SLURM_CONF=/nowhere SLURM_NTASKS=2 STRAY=1 \
        run on_cluster srun sh -c 'cat; echo "[$STRAY]"; exit 7' <<<hello
    assert_status 7
    assert_count "$output" '^(hello|\[\])$' 2
}

@test "a signal reaches the command" {
    local signal
    for signal in INT TERM USR1; do
        spawn_on_cluster "$BATS_TEST_TMPDIR/log" bash -c \
            "trap 'echo got $signal; exit 9' $signal; touch $signal; while :; do sleep 0.1; done"
        wait_for 60 test -e "$CLUSTER_HOME/$signal"
        kill -s "$signal" "$SPAWNED"
        await_spawned
        assert_status 9
        assert_equal "$output" "got $signal"
    done
}

@test "on_cluster ends a command at its timeout" {
    DDP_TIMEOUT=1 run on_cluster sleep 300
    assert_status 124
    assert_clean
}

@test "ps finds a task on its node, and assert_clean sees it" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun -w n2 sleep 300
    wait_for 60 runs_sleep n2
    assert_equal "$(cluster ps n1)" ""
    run ! assert_clean 0
    assert_contains "$output" "sleep 300"
    cluster root login kill -KILL "$(cluster ps n2 | awk '/sleep 300/ { print $1 }')"
    await_spawned
    assert_status 137
    assert_clean
}

@test "assert_clean sees a drained node, and reset_cluster mends it" {
    cluster root login scontrol update NodeName=n3 State=DRAIN Reason=broken
    run ! assert_clean 0
    assert_contains "$output" "n3 drained broken"
    reset_cluster
    assert_clean
}

@test "hosts share the home and nothing else, and have no way out" {
    on_host n1 touch shared /tmp/own /dev/shm/own
    [[ -e $CLUSTER_HOME/shared ]]
    on_host n2 sh -c 'test -e shared && test ! -e /tmp/own && test ! -e /dev/shm/own'
    run ! cluster root n1 touch /mnt/src/written
    assert_equal "$(on_host n1 ls /sys/class/net | grep -E 'eth|docker')" eth0
    assert_equal "$(on_host n1 ip route | cut -d' ' -f1)" 10.77.0.0/24
    assert_matches "$(on_host n1 cat /etc/nsswitch.conf)" '^hosts: files$'
    refute_contains "$(cat /proc/self/mounts /etc/passwd)" "$CLUSTER"
}

@test "cut stops one pair, and heal mends it" {
    cluster fault cut n1 n2
    assert_stalls n1 n2 10
    assert_stalls n2 n1 10
    assert_passes n1 n3 10
    assert_passes n3 n2 10
    cluster fault heal
    assert_passes n1 n2 10
}

# datagram_arrives FROM TO - the receiver counts datagrams for closed ports.
datagram_arrives() {
    local before count=(awk '/^Udp: [0-9]/ { print $3 }' /proc/net/snmp)
    before=$(on_host "$2" "${count[@]}")
    on_host "$1" bash -c "echo >/dev/udp/$2/9"
    (($(on_host "$2" "${count[@]}") > before))
}

@test "a one-way cut lets the other way through" {
    cluster fault cut n1 n2 --one-way
    run ! datagram_arrives n1 n2
    datagram_arrives n2 n1
}

@test "a node that loses power tells nobody, and heal brings it back" {
    start_plain_cluster
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun -w n2 sleep 300
    wait_for 60 runs_sleep n2
    cluster fault power-off n2
    assert_equal "$(cluster ps n2)" ""
    run ! listens n2 6818
    assert_stalls n1 n2 10 6818
    assert_contains "$(cluster root login ss -Htn state established dst "$(cluster addr n2)")" "$(cluster addr n2)"
    run ! has_ended "$SPAWNED"

    cluster fault heal
    await_spawned
    assert_contains "$output" 'Node failure on n2'
    assert_equal "$(on_cluster srun -w n2 hostname)" n2
    assert_clean
}

@test "a firewall lets only Slurm through" {
    cluster fault firewall n2
    assert_stalls n1 n2 10
    assert_stalls n2 n1 10
    assert_passes n1 n3 10
    assert_equal "$(on_cluster srun -N3 hostname | sort | xargs)" "n1 n2 n3"
}

@test "a firewall can close some ports, in one direction" {
    cluster fault firewall n2 4000-5500 --in
    assert_stalls n1 n2 10 5000
    assert_passes n1 n2 10 7000
    assert_passes n2 n1 10 5000
}

@test "drop-large passes small messages and Slurm's" {
    cluster fault drop-large n2
    assert_passes n1 n2 1000
    assert_stalls n1 n2 1448
    assert_stalls n1 n2 1000000
    assert_stalls n2 n3 1000000
    assert_passes n1 n3 1000000
    assert_large_launch_arrives n2
}

@test "corrupt damages large transfers, and TCP does not notice" {
    cluster fault corrupt n2
    assert_passes n1 n2 1000
    assert_equal "$(send n1 n2 1000000)" damaged
    assert_equal "$(send n2 n3 1000000)" damaged
    assert_passes n1 n3 1000000
    assert_large_launch_arrives n2
}

@test "throttle holds a link at the rate, both ways" {
    cluster fault throttle n2 200mbit
    assert_rate n1 n2 200
    assert_rate n2 n1 200
    cluster fault throttle n2 1gbit
    assert_rate n1 n2 1000
    assert_rate n2 n1 1000
}

@test "throttle can slow one direction, and heal removes it" {
    cluster fault throttle n2 4mbit --out
    assert_rate n2 n1 4
    (($(rate n1 n2 10000000) > 8))
    cluster fault heal
    (($(rate n2 n1 10000000) > 8))
}

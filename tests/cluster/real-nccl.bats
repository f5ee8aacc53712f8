#!/usr/bin/env bats
# real-nccl.bats - the check on NVIDIA's own libnccl and stand-in GPUs, with a small /dev/shm.
#
# shellcheck disable=SC2016 # The cluster's shells expand these.

load helpers
load faults

REAL=LD_LIBRARY_PATH=/mnt/sim-real
RELEASES=/var/cache/spank-ddp/real-nccl
FOUR_GPUS=(--ntasks-per-node=4 --gpus-per-node=4)
TWO_GPUS=(--ntasks-per-node=2 --gpus-per-node=2)

# Another job of the same user has a file of NCCL's on each node, which must survive.
setup_file() {
    [[ -e $DDP_SIM_LIB-real/nvidia-nccl.so ]] || return 0
    start_cluster --nodes 3 --gpus 4 --shm-size 300m
    for number in 1 2 3; do
        on_host "n$number" sh -c 'echo data >/dev/shm/nccl-Other1'
        cluster root "n$number" sh -c "ip link add ib0 link eth0 type macvlan &&
            ip address add 192.168.77.$number/24 dev ib0 && ip link set ib0 up"
    done
    SHM_BEFORE=$(shm_state)
    export SHM_BEFORE
}

setup() {
    [[ $(uname -m) == x86_64 ]] || skip "the real NCCL runs without a GPU only on x86-64"
    [[ -n ${SHM_BEFORE-} ]] || skip "no tests/sim/lib-real: make sim says why"
}

teardown_file() { stop_cluster; }

teardown() {
    [[ -n ${SHM_BEFORE-} ]] || return 0
    cluster root n2 ip neighbour flush dev ib0 nud permanent
    reset_cluster
}

# The names in each node's /dev/shm, and the space in use, which counts files without a name too.
shm_state() {
    for node in n1 n2 n3; do
        cluster root "$node" sh -c 'ls -A /dev/shm && df -k --output=used /dev/shm'
    done | xargs
}

shm_is_as_before() {
    [[ $(shm_state) == "$SHM_BEFORE" ]]
}

assert_nothing_left() {
    wait_for 30 shm_is_as_before || assert_equal "$(shm_state)" "$SHM_BEFORE"
}

# use_release VERSION - sets RELEASE to the setting that selects it.
use_release() {
    [[ -e $RELEASES/$1/lib/libnccl.so.2 ]] || skip "no NCCL $1: run scripts/install-deps cluster"
    RELEASE=DDP_SIM_REAL_NCCL=$RELEASES/$1/lib/libnccl.so.2
}

# A /dev/shm of this size gets a warning.
assert_all_levels_pass() {
    assert_status 0
    assert_matches "$output" '^ddp: ok: .*NCCL all-reduce verified'
    assert_report '[.checks[] | select(.status == "pass" or .status == "warn") | .name] | join(" ")' \
        'roll_call host gpu peer nccl'
    assert_report '[.findings[].kind | select(. != "one_task_many_gpus")]' '["shm_small"]'
}

# holds_shared_memory NODE - its probes have made NCCL's files, 34 MB each.
holds_shared_memory() {
    (($(cluster root "$1" df -k --output=used /dev/shm | tail -n 1) > 30000))
}

# spawn_stuck_step SETTING... - returns once NCCL holds shared memory on n1, in a step that hangs.
spawn_stuck_step() {
    spawn_step "$@" DDP_SIM_FAULTS=hang_collective -N2 "${TWO_GPUS[@]}" --ddp-timeout=100
    wait_for 100 holds_shared_memory n1
}

# kill_everywhere REGEX - all of the user's processes that match, in one go.
kill_everywhere() {
    cluster ps | awk -v name="$1" '$3 ~ name { print $1 }' |
        xargs "$CLUSTER_COMMAND" root "$CLUSTER" login kill -KILL || true
}

# bats test_tags=long
@test "ten jobs in a row pass all five levels on 2 x 4 GPUs, and leave /dev/shm as it was" {
    use_release 2.28.9
    local jobs=()
    for _ in {1..10}; do
        step "$REAL" "$RELEASE" -N2 "${FOUR_GPUS[@]}"
        assert_all_levels_pass
        assert_count "$output" '^ran$' 8
        assert_report '[.nccl_id_via, .software.nccl_version, .gpus_checked]' '["'"${USUAL_ROUTE/direct/control}"'","2.28.9",8]'
        assert_nothing_left
        jobs+=("$(jq -r .job "$CLUSTER_HOME/report.json")")
    done
    assert_count "$(printf '%s\n' "${jobs[@]}" | sort -u)" . 10
    assert_clean
}

@test "a release for CUDA 12 passes, with a task for each GPU or for each node" {
    use_release 2.27.5
    for tasks in 4 1; do
        step "$REAL" "$RELEASE" -N2 --ntasks-per-node="$tasks" -c4 --gpus-per-node=4
        assert_all_levels_pass
        assert_report '[.nccl_id_via, .software.nccl_version]' '["'"${USUAL_ROUTE/direct/control}"'","2.27.5"]'
        assert_nothing_left
    done
}

@test "a copy of the folder is all that it takes, and the stand-in's faults work there" {
    cp -r "$DDP_SIM_LIB-real" "$CLUSTER_HOME/copy"
    step "LD_LIBRARY_PATH=$CLUSTER_HOME/copy" DDP_SIM_FAULTS=flip_nccl@n2:1 -N3 "${TWO_GPUS[@]}"
    rm -r "$CLUSTER_HOME/copy"
    assert_refused n2
    assert_report '[.findings[] | select(.severity == "error") | .gpus[]]' '["n2:0000:2a:00.0"]'
    assert_nothing_left
}

@test "it is NVIDIA's code that runs: a network that it lacks is refused in its words" {
    step "$REAL" NCCL_NET=IB -N2 --gpus-per-node=1 --ddp-timeout=20
    assert_matches "$output" 'network IB not found|Failed to initialize any NET plugin'
    refute_contains "$output" 'NCCL all-reduce verified'
}

@test "when NCCL refuses to start, the job's NCCL variables are shown" {
    step "$REAL" NCCL_NET=Bogus NCCL_ALGO=Ring -N2 --gpus-per-node=1 --ddp-timeout=20
    assert_matches "$output" '^ddp: +.*the job has.* NCCL_NET=Bogus'
    assert_matches "$output" '^ddp: +.*the job has.* NCCL_ALGO=Ring'
    refute_contains "$output" 'put the NCCL that your program uses'
}

@test "NCCL's shared-memory transport opens its files across probes, though they have no name" {
    local transport=(NCCL_P2P_DISABLE=1 NCCL_CUMEM_HOST_ENABLE=0 NCCL_NET_DISABLE_INTRA=1)
    step "$REAL" "${transport[@]}" -N1 "${TWO_GPUS[@]}"
    assert_status 0
    assert_matches "$output" '^ddp: ok: .*NCCL all-reduce verified'

    spawn_step "$REAL" "${transport[@]}" DDP_SIM_FAULTS=hang_collective -N1 "${TWO_GPUS[@]}" --ddp-timeout=100
    wait_for 100 trace_has '^n1 0 hang_collective'
    wait_for 100 trace_has '^n1 1 hang_collective'
    for rank in 0 1; do
        cluster root login cat "/proc/$(pid_of ddp-gpu-probe "$rank")/maps" |
            grep -o '/dev/shm/#[0-9]*' | sort -u
    done >"$BATS_TEST_TMPDIR/mapped"
    assert_matches "$(sort "$BATS_TEST_TMPDIR/mapped" | uniq -d)" .
    assert_equal "$(cluster root n1 ls -A /dev/shm)" nccl-Other1
    on_cluster scancel --user=tester
    await_spawned
    assert_nothing_left
}

@test "a cut link is named" {
    cluster fault cut n2 n3
    step "$REAL" -N3 "${FOUR_GPUS[@]}"
    assert_refused 'the link between n2 and n3'
    assert_nothing_left
}

@test "a cut link that only NCCL's traffic meets is named" {
    cluster root n2 ip neighbour replace 192.168.77.3 lladdr 02:00:00:00:00:99 dev ib0 nud permanent
    step "$REAL" NCCL_SOCKET_IFNAME=ib0 -N3 --gpus-per-node=1 --ddp-timeout=8
    assert_refused 'the link between n2 and n3 is cut off under NCCL'
    assert_report '[.checks[] | select(.status == "fail") | .name]' '["nccl"]'
    assert_nothing_left
}

@test "a /dev/shm that is full is named, and no cable" {
    for library in "$REAL" LD_LIBRARY_PATH=/mnt/sim; do
        cluster root n2 fallocate -l 290M /dev/shm/filler
        step "$library" -N2 --gpus-per-node=1 --ddp-timeout=10
        cluster root n2 rm /dev/shm/filler
        assert_refused 'n2.*/dev/shm'
        assert_report '[.findings[] | select(.severity == "error") | [.kind, .nodes]]' '[["nccl_shm_full",["n2"]]]'
        assert_nothing_left
    done
}

@test "a probe that hangs leaves nothing" {
    step "$REAL" DDP_SIM_FAULTS=hang_collective@n2:1 -N2 "${TWO_GPUS[@]}" --ddp-timeout=10
    assert_status 75
    trace_has '^n2 1 hang_collective'
    assert_nothing_left
}

@test "a probe that is killed leaves nothing, even with its helper, or by scancel" {
    for victims in ddp-gpu-probe 'ddp-(gpu-probe|preflight)' ''; do
        spawn_stuck_step "$REAL"
        if [[ -n $victims ]]; then
            kill_everywhere "$victims"
        else
            on_cluster scancel --signal=KILL --user=tester
        fi
        await_spawned
        refute_matches "$output" '^ran$'
        assert_nothing_left
        assert_clean
    done
}

@test "a probe that is killed as NCCL starts leaves nothing" {
    # This setting makes the real library connect, and so make its files, inside ncclCommInitRank.
    spawn_step "$REAL" NCCL_RUNTIME_CONNECT=0 DDP_SIM_FAULTS=hang_nccl_init -N2 "${TWO_GPUS[@]}" --ddp-timeout=100
    wait_for 100 holds_shared_memory n1
    kill_everywhere ddp-gpu-probe
    await_spawned
    assert_status 75
    assert_nothing_left
}

@test "the quick stand-in takes the same shared memory" {
    spawn_stuck_step
    on_cluster scancel --user=tester
    await_spawned
    assert_nothing_left
}

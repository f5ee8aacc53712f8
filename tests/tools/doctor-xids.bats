#!/usr/bin/env bats
# ddp-doctor node and the kernel's log. In a mount namespace of its own, a file stands in for that.

load ../cluster/helpers

setup() {
    [[ -e $DDP_SIM_LIB/libnvidia-ml.so.1 ]] || skip "no stand-in for NVML"
    [[ -e /dev/kmsg ]] || skip "no /dev/kmsg"
    unshare --mount --time true || skip "no mount and time namespaces"
    cd "$BATS_TEST_TMPDIR" || return
    : >log
}

# xid HOURS_AGO BUS CODE - the machine seems to have been up for 100 hours longer than it has.
xid() {
    local now=$(($(cut -d. -f1 /proc/uptime) + 360000))
    echo "4,1,$((now - $1 * 3600))000000,-;NVRM: Xid (PCI:0000:$2:00): $3, pid=1, name=a" >>log
}

node() {
    # shellcheck disable=SC2016 # The inner shell expands it.
    run env LD_LIBRARY_PATH="$DDP_SIM_LIB" DDP_SIM_GPUS=1 SLURMD_NODENAME=n1 \
        unshare --mount --time --fork --monotonic 360000 sh -c "${hide:-mount --bind log /dev/kmsg}"' && exec "$@"' - \
        "$DDP_PREFIX/bin/ddp-doctor" node "$@"
}

@test "a recent fatal Xid warns, and fails the node under --strict" {
    xid 30 1a 48
    xid 3 1a 79
    xid 2 1a 79
    node
    assert_status 0
    assert_count "$output" Xid 1
    assert_matches "$output" \
        '^warning: n1: GPU 0000:1a:00.0 logged Xid 79 \(it has fallen off the bus\) 2 times, last 1[12][0-9] minutes ago$'
    node --strict --json
    assert_status 75
    assert_json <(echo "$output") '.findings[] | [.kind, .gpus, .exclude]' \
        '["gpu_xid",["n1:0000:1a:00.0"],["n1"]]'
}

@test "a program's Xid is only a note, even under --strict" {
    xid 1 1a 31
    node --strict
    assert_status 0
    assert_matches "$output" "^note: GPU 0000:1a:00.0 logged Xid 31 .*usually a program's fault$"
}

@test "a log that may not be read is said so, and fails nothing" {
    hide="mount --bind /dev/null /dev/kmsg && mount -o remount,bind,nodev /dev/kmsg"
    node --strict
    assert_status 0
    assert_contains "$output" "note: the kernel's log may not be read"
}

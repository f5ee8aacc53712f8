# site.bash - a cluster whose nodes have a system log, and the stand-ins where root finds them too.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; bats sets its own variables.

# shellcheck source=tests/cluster/steps.bash
source "${BASH_SOURCE[0]%/*}/steps.bash"

# start_site NODES [OPTION...] - with four GPUs on each. All log to the file "syslog" in the home.
start_site() {
    local node
    require_stand_ins
    start_cluster --nodes "$1" --gpus 4 "${@:2}"
    cluster root login ldconfig -X -C "$CLUSTER_HOME/ld.so.cache" /mnt/sim
    chmod 644 "$CLUSTER_HOME/ld.so.cache"
    for ((node = 1; node <= $1; node++)); do
        cluster root "n$node" mount --bind "$CLUSTER_HOME/ld.so.cache" /etc/ld.so.cache
    done
    cluster root login /mnt/src/tests/cluster/programs/syslog.py "$CLUSTER_HOME/syslog" 3>&-
}

# break_node NODE FAULTS - for every process there.
break_node() {
    cluster root "$1" sh -c 'echo "$0" >/dev/shm/ddp-sim-faults; chmod 644 /dev/shm/ddp-sim-faults' "$2"
}

reset_site() {
    local node
    for node in $(cluster root login sinfo -h -N -o %N | sort -u); do
        cluster root "$node" sh -c 'rm -f /dev/shm/ddp-sim-faults /run/spank-ddp.*'
    done
    reset_step_cluster
    : >"$CLUSTER_HOME/syslog"
}

logged() {
    cat "$CLUSTER_HOME/syslog"
}

has_logged() {
    grep -Eq -- "$1" "$CLUSTER_HOME/syslog"
}

await_log() {
    wait_for 60 has_logged "$1" || fail "the log has: $(logged)"
}

queue_is_empty() {
    [[ -z $(on_host login squeue -h) ]]
}

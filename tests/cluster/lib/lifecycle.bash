# lifecycle.bash - start and stop a cluster, from outside.

readonly START_SECONDS=120 STOP_SECONDS=60

check_programs() {
    local program
    for program in munged slurmctld slurmd sinfo ip ss nft tc unshare nsenter setpriv ps; do
        command -v "$program" >/dev/null ||
            die "$program is missing; run scripts/install-deps" "$EXIT_UNSUPPORTED"
    done
}

# What outlives this command must not hold the caller's pipes or locks.
close_inherited_files() {
    local path descriptor
    for path in "/proc/$BASHPID/fd/"*; do
        descriptor=${path##*/}
        ((descriptor <= 2)) || exec {descriptor}>&-
    done
}

# stop_after PID - stops the cluster once that process has ended.
stop_after() {
    local owner_started watched=$INIT
    owner_started=$(start_time "$1") || true
    while is_running && ((INIT == watched)); do
        if [[ $(start_time "$1" || echo ended) != "$owner_started" ]]; then
            stop_cluster
            return
        fi
        sleep 1
    done
}

boot_has_ended() {
    [[ -e $DIR/ready || -e $DIR/failed ]] || ! start_time "$1" >/dev/null
}

report_failed_start() {
    echo "cluster: '$NAME' did not start" >&2
    tail -n 8 "$DIR/boot.log" "$DIR/hosts/"{login,"${HOSTS[1]}"}/output >&2 || true
}

start_cluster() {
    umask 022
    parse_options "$@"
    check_programs
    mkdir -p "$CLUSTERS"
    ! is_running || die "a cluster named '$NAME' is already running"
    # The remains of a cluster whose init died.
    [[ ! -e $DIR/init ]] || stop_cluster
    mkdir "$DIR" 2>/dev/null ||
        die "'$NAME' is being started; if not, run: cluster stop $NAME"

    trap stop_cluster EXIT
    write_config
    (
        close_inherited_files
        cd /
        exec env -i --default-signal SLURM_CONF="$DIR/etc/slurm.conf" \
            "$(command -v setsid)" unshare --pid --fork --kill-child --mount --net --uts --ipc \
            bash "$LIB/boot" "$NAME" init
    ) </dev/null >"$DIR/boot.log" 2>&1 &
    wait_until "$START_SECONDS" boot_has_ended $! || true
    if [[ ! -e $DIR/ready ]] || ! is_running; then
        report_failed_start
        exit 1
    fi
    trap - EXIT

    if [[ -n $OWNER ]]; then
        (
            trap '' INT HUP TERM
            close_inherited_files
            stop_after "$OWNER"
        ) </dev/null &>/dev/null &
    fi
}

has_stopped() {
    ! is_running
}

remove_cgroups() {
    local cgroup
    for cgroup in "${CGROUPS[@]}"; do
        [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete 2>/dev/null || return 1
    done
}

# The kernel ends every process of a PID namespace with its init, and the other
# namespaces and their mounts go with their last process.
stop_cluster() {
    if is_running; then
        kill -KILL "$INIT" 2>/dev/null || true
        wait_until "$STOP_SECONDS" has_stopped || die "the processes of '$NAME' do not end" 1
    fi
    if [[ -e $DIR/settings ]]; then
        load_settings
        wait_until 10 remove_cgroups || die "cannot remove ${CGROUPS[*]}" 1
    fi
    rm -rf --one-file-system "$DIR"
}

list_clusters() {
    for DIR in "$CLUSTERS"/*; do
        if is_running; then
            echo "${DIR##*/}"
        fi
    done
}

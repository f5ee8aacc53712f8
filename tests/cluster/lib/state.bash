# state.bash - what a cluster is made of, and where that is recorded.
#
# A cluster is one PID namespace. Its init owns the network namespace with the
# bridge, and has one child per host that holds that host's namespaces. Hosts
# are numbered: 0 is the login host, 1..N are the nodes.
#
#   $DIR/settings      the options of start, as shell variables
#   $DIR/init          the init's PID on the machine, and its start time
#   $DIR/etc/          slurm.conf and its neighbours, passwd, the munge key
#   $DIR/hosts/HOST/   pid (inside the cluster), log, hosts, tmp/, power
#   $DIR/home/         the user's home
#
# shellcheck disable=SC2034 # The other files use these variables.

readonly CLUSTERS=/var/lib/spank-ddp-clusters
readonly FRAMEWORKS=/var/cache/spank-ddp/frameworks COMPANIONS=/var/cache/spank-ddp/bin
readonly SYSTEM_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
readonly USER_NAME=tester USER_ID=4242
readonly SLURMCTLD_PORT=6817 SLURMD_PORT=6818 SRUN_PORTS=61000-64999
readonly EXIT_UNSUPPORTED=77

PATH=$SYSTEM_PATH

die() {
    echo "cluster: $1" >&2
    exit "${2:-2}"
}

select_cluster() {
    [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$ ]] ||
        die "'$1' is no cluster name: use up to 64 letters, digits, '_', '.' and '-'"
    NAME=$1
    DIR=$CLUSTERS/$NAME
}

# Prints when a process started, which tells it from a later one with the same
# PID. Fails if it has ended.
start_time() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

# Sets INIT if the selected cluster is alive.
is_running() {
    local started
    { read -r INIT started <"$DIR/init"; } 2>/dev/null &&
        [[ $(start_time "$INIT") == "$started" ]]
}

load_settings() {
    # shellcheck source=/dev/null
    source "$DIR/settings"
}

load_cluster() {
    is_running || die "no cluster named '$NAME' is running"
    load_settings
}

host_number() {
    local number
    for number in "${!HOSTS[@]}"; do
        if [[ ${HOSTS[number]} == "$1" ]]; then
            echo "$number"
            return
        fi
    done
    die "cluster '$NAME' has no host '$1'; it has: ${HOSTS[*]}"
}

# wait_until SECONDS CMD... - repeats CMD until it succeeds; fails at the deadline.
wait_until() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS <= deadline)) || return 1
        sleep 0.03
    done
}

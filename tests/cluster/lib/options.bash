# options.bash - turn the options of "cluster start" into checked settings.
#
# shellcheck disable=SC2034 # The other files use these variables.

readonly SETTINGS=(NODES CPUS GPUS REAL_GPU PREFIX PLUGIN_ARGS MOUNTS HOSTS HOSTNAMES ADDRESSES MACS
    HOSTS_MODE DECOY_BRIDGE IPV6_ONLY AFFINITY PCI_SCAN SHM_SIZE EXTRA_CONF CGROUPS USER_PATH)

# check_count OPTION VALUE LOWEST HIGHEST
check_count() {
    if [[ ! $2 =~ ^(0|[1-9][0-9]{0,8})$ ]] || (($2 < $3 || $2 > $4)); then
        die "$1 takes a number from $3 to $4, not '$2'"
    fi
}

# check_names OPTION NAME... - one valid and distinct name per host.
check_names() {
    local option=$1 name
    local -A seen=()
    shift
    (($# == NODES + 1)) || die "$option lists $(($# - 1)) names for $NODES nodes"
    for name; do
        [[ $name =~ ^[A-Za-z0-9][A-Za-z0-9_.-]*$ ]] || die "$option: '$name' is no host name"
        [[ -z ${seen[$name]-} ]] || die "$option: the name '$name' is taken"
        seen[$name]=1
    done
}

# add_mount FOLDER NAME
add_mount() {
    [[ -d $1 ]] || die "'$1' is not a folder"
    [[ $2 =~ ^[A-Za-z0-9_-]+$ ]] || die "--mount takes FOLDER:NAME, where NAME is one word"
    MOUNTS+=("$(readlink -f "$1"):$2")
}

# name_hosts NODE_NAMES HOST_NAMES - each a comma-separated list, or empty.
# HOST_NAMES may also be "-", for names that are made up.
name_hosts() {
    local number last_byte
    if [[ -n $1 ]]; then
        IFS=, read -ra HOSTS <<<"login,$1"
        : "${NODES:=$((${#HOSTS[@]} - 1))}"
    fi
    check_count --nodes "${NODES:=2}" 1 250
    [[ -n $1 ]] || mapfile -t HOSTS < <(echo login && seq -f n%g "$NODES")
    check_names --names "${HOSTS[@]}"

    case $2 in
    '') HOSTNAMES=("${HOSTS[@]}") ;;
    -) HOSTNAMES=("${HOSTS[@]/#/host-}") && HOSTNAMES[0]=login ;;
    *) IFS=, read -ra HOSTNAMES <<<"login,$2" ;;
    esac
    check_names --hostnames "${HOSTNAMES[@]}"

    for number in "${!HOSTS[@]}"; do
        last_byte=$((number == 0 ? 254 : number))
        ADDRESSES[number]=10.77.0.$last_byte
        ((IPV6_ONLY == 0)) || ADDRESSES[number]=fd77::$last_byte
        printf -v "MACS[number]" 02:77:00:00:00:%02x "$last_byte"
    done
}

# choose_cgroups CONTROLLER - the cluster's cgroups lie below the caller's, so that its limits still hold.
choose_cgroups() {
    local controller own
    for controller in "$@" freezer; do
        own=$(sed -n "s/^[0-9]*:$controller://p" /proc/self/cgroup)
        [[ -n $own && -w /sys/fs/cgroup/$controller$own/cgroup.procs ]] ||
            die "--constrain-$1 needs a writable cgroup v1 '$controller' controller, which this machine lacks" \
                "$EXIT_UNSUPPORTED"
        CGROUPS+=("/sys/fs/cgroup/$controller${own%/}/spank-ddp-$NAME-$$")
    done
}

choose_real_gpu() {
    local files=(/dev/nvidia[0-9]*)
    [[ -c ${files[0]} ]] || die "this machine has no NVIDIA GPU" "$EXIT_UNSUPPORTED"
    REAL_GPU=${files[0]}
}

# choose_mounts SIM - SIM is empty unless --sim was given.
choose_mounts() {
    local source sim
    source=$(readlink -f "$LIB/../../..")
    sim=${1:-${DDP_SIM_LIB:-$source/build/tests/sim/lib}}
    add_mount "$source" src
    [[ -z $1 && ! -d $sim ]] || add_mount "$sim" sim
    [[ ! -d ${sim%/}-real ]] || add_mount "${sim%/}-real" sim-real

    USER_PATH=$COMPANIONS:$SYSTEM_PATH
    if [[ -x $FRAMEWORKS/bin/python ]]; then
        add_mount "$FRAMEWORKS" frameworks
        USER_PATH=$FRAMEWORKS/bin:$USER_PATH
    fi
    if [[ -n $PREFIX ]]; then
        add_mount "$PREFIX" prefix
        PREFIX=$(realpath -s "$PREFIX")
        USER_PATH=$PREFIX/bin:$USER_PATH
    fi
}

parse_options() {
    local names='' hostnames='' sim='' option
    NODES='' CPUS=16 GPUS=0 PREFIX='' PLUGIN_ARGS='' HOSTS_MODE=normal SHM_SIZE=2g OWNER=''
    DECOY_BRIDGE=0 IPV6_ONLY=0 AFFINITY=0 PCI_SCAN=1 REAL_GPU=''
    MOUNTS=() EXTRA_CONF=() CGROUPS=() ADDRESSES=() MACS=()

    while (($#)); do
        option=$1
        shift
        case $option in
        --*=*) set -- "${option%%=*}" "${option#*=}" "$@" ;;
        --decoy-bridge) DECOY_BRIDGE=1 ;;
        --ipv6-only) IPV6_ONLY=1 ;;
        --affinity) AFFINITY=1 ;;
        --no-pci-scan) PCI_SCAN=0 ;;
        --real-gpu) choose_real_gpu ;;
        --constrain-devices) ((${#CGROUPS[@]})) || choose_cgroups devices ;;
        --constrain-memory) ((${#CGROUPS[@]})) || choose_cgroups memory ;;
        --hostnames)
            hostnames=-
            if [[ ${1--} != -* ]]; then
                hostnames=$1
                shift
            fi
            ;;
        --nodes | --cpus | --gpus | --prefix | --plugin-args | --sim | --mount | --names | \
            --hosts | --shm-size | --conf | --owner)
            (($#)) || die "$option needs a value"
            case $option in
            --nodes) NODES=$1 ;;
            --cpus) CPUS=$1 ;;
            --gpus) GPUS=$1 ;;
            --prefix) PREFIX=$1 ;;
            --plugin-args) PLUGIN_ARGS=$1 ;;
            --sim) sim=$1 ;;
            --mount) add_mount "${1%:*}" "${1##*:}" ;;
            --names) names=$1 ;;
            --hosts) HOSTS_MODE=$1 ;;
            --shm-size) SHM_SIZE=$1 ;;
            --conf) EXTRA_CONF+=("$1") ;;
            --owner) OWNER=$1 ;;
            esac
            shift
            ;;
        *) die "unknown option '$option'; see cluster --help" ;;
        esac
    done

    check_count --cpus "$CPUS" 1 1024
    check_count --gpus "$GPUS" 0 64
    [[ -z $REAL_GPU || $GPUS == 0 ]] || die "give --gpus or --real-gpu, not both"
    [[ $HOSTS_MODE =~ ^(normal|loopback|none)$ ]] || die "--hosts takes normal, loopback or none"
    [[ $SHM_SIZE =~ ^[0-9]+[kKmMgG]?$ ]] || die "--shm-size takes a size such as 64m"
    [[ -z $PLUGIN_ARGS || -n $PREFIX ]] || die "--plugin-args needs --prefix"
    [[ -z $OWNER ]] || start_time "$OWNER" >/dev/null || die "--owner: no process '$OWNER'"
    name_hosts "$names" "$hostnames"
    choose_mounts "$sim"
}

# Prints the settings so that sourcing them, even in a function, sets globals.
print_settings() {
    declare -p "${SETTINGS[@]}" | sed -E 's/^declare -(a?)[x-]* /declare -g\1 /'
}

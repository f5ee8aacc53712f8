# faults.bash - break a cluster's links and nodes.
#
# Packets are dropped and changed by nftables on the bridge, where host N is the
# port "portN", so the hosts see no error of their own, as with a real switch.

# Below a full segment at the MTU of 1500. On veth, a run of full segments
# travels as one larger packet, which this size catches too.
readonly LARGE_PACKET=1400
readonly SPARED_PORTS="{ $SLURMCTLD_PORT, $SLURMD_PORT, $SRUN_PORTS }"
readonly LARGE_AND_NOT_SLURM="meta length > $LARGE_PACKET th sport != $SPARED_PORTS th dport != $SPARED_PORTS"

on_switch() {
    nsenter --target "$INIT" --net "$@"
}

# on_network_of NUMBER CMD...
on_network_of() {
    nsenter --net="$(namespaces_of "${HOSTS[$1]}")/net" "${@:2}"
}

add_rule() {
    on_switch nft -f - <<END
add table bridge faults
add chain bridge faults forward { type filter hook forward priority 0; }
add rule bridge faults forward $1
END
}

# add_node_rule NUMBER DIRECTION RULE
add_node_rule() {
    if [[ $2 == in ]]; then
        add_rule "oifname port$1 $3"
    else
        add_rule "iifname port$1 $3"
    fi
}

cut_link() {
    local from to
    [[ $# == 2 || ($# == 3 && $3 == --one-way) ]] || die "usage: cut A B [--one-way]"
    from=$(host_number "$1")
    to=$(host_number "$2")
    add_rule "iifname port$from oifname port$to drop"
    (($# == 3)) || add_rule "iifname port$to oifname port$from drop"
}

# Like a stateful firewall, this lets the replies of an allowed connection pass.
add_firewall() {
    local ports="!= $SPARED_PORTS"
    if (($# > 2)); then
        [[ $# == 3 && $3 =~ ^[0-9]+(-[0-9]+)?$ ]] || die "firewall takes ports as LOW[-HIGH]"
        ports=$3
    fi
    add_node_rule "$1" "$2" "tcp flags & (syn | ack) == syn tcp dport $ports drop"
    add_node_rule "$1" "$2" "udp dport $ports drop"
}

drop_large() {
    (($# == 2)) || die "usage: drop-large NODE [--in|--out]"
    add_node_rule "$1" "$2" "meta l4proto { tcp, udp } $LARGE_AND_NOT_SLURM drop"
}

# veth leaves checksums to an offload that never happens, so the receiver accepts
# the changed byte. Each direction has its own byte: an echo must not undo the flip.
corrupt() {
    (($# == 2)) || die "usage: corrupt NODE [--in|--out]"
    local offset=200 byte
    [[ $2 == in ]] || offset=220
    byte="@th,$((offset * 8)),8"
    add_node_rule "$1" "$2" "meta l4proto tcp $LARGE_AND_NOT_SLURM $byte set $byte ^ 0x10"
}

# The bucket holds 3 ms of traffic: enough to make up for late timers, too little
# to flatter a short measurement. The queue is long enough to drop nothing.
throttle() {
    [[ $# == 3 && $3 =~ ^([1-9][0-9]*)([kmg])bit$ ]] ||
        die "throttle takes a rate such as 200mbit or 1gbit"
    local -A bits=([k]=1000 [m]=1000000 [g]=1000000000)
    local burst=$((BASH_REMATCH[1] * ${bits[${BASH_REMATCH[2]}]} * 3 / 8000))
    local bucket=(root tbf rate "$3" burst $((burst < 4096 ? 4096 : burst)) limit 32m)
    if [[ $2 == in ]]; then
        on_switch tc qdisc replace dev "port$1" "${bucket[@]}"
    else
        on_network_of "$1" tc qdisc replace dev eth0 "${bucket[@]}"
    fi
    touch "$DIR/hosts/${HOSTS[$1]}/throttled-$2"
}

# This rule is on the node, since the bridge tracks no connections.
stall() {
    [[ $# == 2 && $2 =~ ^[1-9][0-9]*$ ]] || die "usage: stall NODE BYTES"
    local number
    number=$(host_number "$1")
    on_network_of "$number" nft -f - <<END
add table inet faults
add chain inet faults input { type filter hook input priority 0; }
add rule inet faults input ct bytes > $2 drop
END
    touch "$DIR/hosts/$1/stalled"
}

# Prints the PIDs, inside the cluster, of a host's live processes, less the one that holds its
# namespaces.
processes_of() {
    local folder=$DIR/hosts/$1
    nsenter --target "$INIT" --pid --mount ps -e -o pid=,utsns=,stat= |
        awk -v holder="$(<"$folder/pid")" -v uts="$(<"$folder/uts")" \
            '$2 == uts && $1 != holder && $3 !~ /^Z/ { print $1 }'
}

# signal_host HOST SIGNAL - succeeds if no process was left.
signal_host() {
    local pids
    mapfile -t pids < <(processes_of "$1")
    ((${#pids[@]})) || return 0
    nsenter --target "$INIT" --pid --mount kill -s "$2" "${pids[@]}" 2>/dev/null
    return 1
}

# The link goes first, so that no FIN or RST leaves. Stopped processes cannot react to each
# other's end, for example by writing to the shared home.
power_off() {
    (($# == 1)) || die "usage: power-off NODE"
    local number
    number=$(host_number "$1")
    ((number > 0)) || die "power-off takes a node, not the login host"
    add_node_rule "$number" out drop
    add_node_rule "$number" in drop
    touch "$DIR/hosts/$1/off"
    signal_host "$1" STOP || true
    wait_until 60 signal_host "$1" KILL || die "the processes of $1 do not end" 1
}

is_in_service() {
    [[ -n $(run_as root "$1" ss -Hltn "sport = $SLURMD_PORT") &&
        $(run_as root login sinfo -h -N -n "$1" -o %t | sort -u) =~ ^(idle|mix|alloc|comp)$ ]]
}

# Slurm gives up the node's jobs when it is set down, as it would after a reboot.
power_on() {
    (run_as root login scontrol update NodeName="$1" State=DOWN Reason=power-off)
    (run_as root login scontrol update NodeName="$1" State=RESUME)
    echo >"$DIR/hosts/$1/power"
    rm "$DIR/hosts/$1/off"
    wait_until 120 is_in_service "$1" || die "$1 did not come back into service" 1
}

heal() {
    local number mark
    on_switch nft flush ruleset
    for number in "${!HOSTS[@]}"; do
        [[ ! -e $DIR/hosts/${HOSTS[number]}/off ]] || power_on "${HOSTS[number]}"
        mark=$DIR/hosts/${HOSTS[number]}/stalled
        if [[ -e $mark ]]; then
            on_network_of "$number" nft delete table inet faults
            rm "$mark"
        fi
        mark=$DIR/hosts/${HOSTS[number]}/throttled
        if [[ -e $mark-in ]]; then
            on_switch tc qdisc delete dev "port$number" root
            rm "$mark-in"
        fi
        if [[ -e $mark-out ]]; then
            on_network_of "$number" tc qdisc delete dev eth0 root
            rm "$mark-out"
        fi
    done
}

# each_direction FUNCTION NODE ARG... - calls FUNCTION NUMBER in|out ARG...
each_direction() {
    local number word direction directions=(in out) rest=()
    number=$(host_number "${2-}")
    for word in "${@:3}"; do
        case $word in
        --in | --out) directions=("${word#--}") ;;
        *) rest+=("$word") ;;
        esac
    done
    for direction in "${directions[@]}"; do
        "$1" "$number" "$direction" "${rest[@]}"
    done
}

inject_fault() {
    case ${1-} in
    cut) cut_link "${@:2}" ;;
    firewall) each_direction add_firewall "${@:2}" ;;
    drop-large) each_direction drop_large "${@:2}" ;;
    corrupt) each_direction corrupt "${@:2}" ;;
    throttle) each_direction throttle "${@:2}" ;;
    stall) stall "${@:2}" ;;
    power-off) power_off "${@:2}" ;;
    heal) heal ;;
    *) die "unknown fault '${1-}'; see cluster --help" ;;
    esac
}

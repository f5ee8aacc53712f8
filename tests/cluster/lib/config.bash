# config.bash - write a cluster's configuration files from its settings.

print_base_conf() {
    local tasks=() task_plugin
    ((${#CGROUPS[@]} == 0)) || tasks+=(task/cgroup)
    ((AFFINITY == 0)) || tasks+=(task/affinity)
    task_plugin=$(IFS=, && echo "${tasks[*]:-task/none}")

    # A requeued job waits until its credential has expired, and a launch that
    # takes longer than that fails. Slurm's least, 5 s, is too little under load.
    cat <<END
ClusterName=test
SlurmctldHost=login(${ADDRESSES[0]})
SlurmctldPort=$SLURMCTLD_PORT
SlurmdPort=$SLURMD_PORT
SrunPortRange=$SRUN_PORTS
SlurmUser=root
AuthType=auth/munge
AuthInfo=cred_expire=$((NODES > 16 ? 120 : 10))
StateSaveLocation=/run/slurmctld
SlurmctldPidFile=/run/slurmctld.pid
SlurmctldLogFile=$DIR/hosts/login/log
SlurmdSpoolDir=/run/spool/%n
SlurmdPidFile=/run/spool/%n.pid
SlurmdLogFile=$DIR/hosts/%n/log
SlurmdParameters=config_overrides
TmpFS=/tmp
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=$task_plugin
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
KillWait=2
MessageTimeout=30
END
    [[ $GPUS == 0 && -z $REAL_GPU ]] || echo GresTypes=gpu
    ((IPV6_ONLY == 0)) || echo CommunicationParameters=EnableIPv6,DisableIPv4
}

print_nodes_conf() {
    local number hardware address
    hardware="CPUs=$CPUS Sockets=1 CoresPerSocket=$CPUS ThreadsPerCore=1"
    if ((AFFINITY)); then
        hardware=$(env -i SLURM_CONF=/dev/null "$(command -v slurmd)" -C |
            grep -o 'CPUs=.*ThreadsPerCore=[0-9]*')
    fi
    ((GPUS == 0)) || hardware+=" Gres=gpu:$GPUS"
    [[ -z $REAL_GPU ]] || hardware+=" Gres=gpu:1"
    for ((number = 1; number <= NODES; number++)); do
        address=" NodeAddr=${ADDRESSES[number]}"
        [[ $HOSTS_MODE != normal ]] || address=''
        echo "NodeName=${HOSTS[number]} NodeHostname=${HOSTNAMES[number]}$address $hardware RealMemory=262144"
    done
    echo "PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP"
}

print_slurm_conf() {
    local line
    local -A replaced=()
    for line in "${EXTRA_CONF[@]}"; do
        line=${line,,}
        replaced[${line%%=*}=]=1
    done
    print_base_conf | while read -r line; do
        local lower=${line,,}
        [[ -n ${replaced[${lower%%=*}=]-} ]] || echo "$line"
    done
    print_nodes_conf
    printf '%s\n' "${EXTRA_CONF[@]}"
}

# Left to itself, slurmd on a cgroup v2 machine asks systemd for a scope. From
# 24.05 cgroups can be disabled; before, the v1 plugin is idle unless it is used.
print_cgroup_conf() {
    local version
    if ((${#CGROUPS[@]})); then
        echo CgroupPlugin=cgroup/v1
        if [[ ${CGROUPS[0]} == /sys/fs/cgroup/memory* ]]; then
            printf '%s\n' ConstrainRAMSpace=yes ConstrainSwapSpace=yes
        else
            echo ConstrainDevices=yes
        fi
        return
    fi
    version=$(slurmd -V)
    version=${version##* }
    if ((${version%%.*} >= 24)); then
        echo CgroupPlugin=disabled
    else
        echo CgroupPlugin=cgroup/v1
    fi
}

# print_hosts NUMBER - that host's /etc/hosts.
print_hosts() {
    local number
    echo "127.0.0.1 localhost"
    echo "::1 localhost ip6-localhost"
    [[ $HOSTS_MODE != none ]] || return 0
    for number in "${!HOSTS[@]}"; do
        if [[ $HOSTS_MODE == loopback ]] && ((number == $1 && number > 0)); then
            echo "127.0.1.1 ${HOSTNAMES[number]}"
        else
            echo "${ADDRESSES[number]} ${HOSTNAMES[number]}"
        fi
    done
}

# write_plugstack ARGS - replaces the file at once, since steps may be reading it.
write_plugstack() {
    local file=$DIR/etc/plugstack.conf
    if [[ -n $PREFIX ]]; then
        echo "optional $PREFIX/lib/slurm/spank_ddp.so $1"
    fi >"$file.new"
    chmod 644 "$file.new"
    mv "$file.new" "$file"
}

set_plugin_args() {
    (($# == 1)) || die "plugin-args takes the arguments as one word, which may be empty"
    [[ -n $PREFIX ]] || die "cluster '$NAME' was started without --prefix"
    write_plugstack "$1"
}

write_accounts() {
    local file
    for file in passwd group; do
        awk -F: -v name="$USER_NAME" -v id="$USER_ID" '$1 != name && $3 != id' \
            "/etc/$file" >"$DIR/etc/$file"
    done
    echo "$USER_NAME:*:$USER_ID:$USER_ID::$DIR/home:/bin/bash" >>"$DIR/etc/passwd"
    echo "$USER_NAME:*:$USER_ID:" >>"$DIR/etc/group"
    printf '%s: files\n' passwd group shadow hosts networks protocols services \
        >"$DIR/etc/nsswitch.conf"

    # For --export=NONE, under which Slurm takes the environment from a login shell.
    printf 'export PATH=%q\n' "$USER_PATH" >"$DIR/home/.profile"
    chown -R "$USER_ID:$USER_ID" "$DIR/home"
}

write_config() {
    local number folders=("${HOSTS[@]/#/$DIR/hosts/}")
    mkdir -p "$DIR/etc" "$DIR/home" "${folders[@]}"
    mkdir -m 1777 "${folders[@]/%//tmp}"
    print_settings >"$DIR/settings"
    print_slurm_conf >"$DIR/etc/slurm.conf"
    print_cgroup_conf >"$DIR/etc/cgroup.conf"
    ((GPUS == 0)) || seq -f 'Name=gpu File=/dev/nvidia%g' 0 $((GPUS - 1)) >"$DIR/etc/gres.conf"
    [[ -z $REAL_GPU ]] || echo "Name=gpu File=$REAL_GPU" >"$DIR/etc/gres.conf"
    write_plugstack "$PLUGIN_ARGS"
    write_accounts
    (umask 077 && head -c 128 /dev/urandom >"$DIR/etc/munge.key")
    for number in "${!HOSTS[@]}"; do
        print_hosts "$number" >"${folders[number]}/hosts"
    done
}

# access.bash - run commands in a cluster and look into it, from outside.

# namespaces_of HOST - prints the folder with that host's namespace files.
namespaces_of() {
    local pid
    host_number "$1" >/dev/null
    read -r pid <"$DIR/hosts/$1/pid"
    echo "/proc/$INIT/root/proc/$pid/ns"
}

# run_as USER HOST CMD... - does not return.
run_as() {
    (($# >= 3)) || die "a command is missing; see cluster --help"
    local user=$1 pid ns path=$SYSTEM_PATH home=/root
    host_number "$2" >/dev/null
    read -r pid <"$DIR/hosts/$2/pid"
    ns=/proc/$INIT/root/proc/$pid/ns
    shift 2
    if [[ $user != root ]]; then
        path=$USER_PATH
        home=$DIR/home
    fi
    umask 022
    exec env -i --default-signal PATH="$SYSTEM_PATH" \
        nsenter --no-fork --pid="$ns/pid" --mount="$ns/mnt" --net="$ns/net" \
        --uts="$ns/uts" --ipc="$ns/ipc" \
        bash /mnt/src/tests/cluster/lib/relay \
        setpriv --reuid="$user" --regid="$user" --init-groups --pdeathsig=KILL \
        env -i --chdir="$DIR/home" PATH="$path" HOME="$home" USER="$user" LOGNAME="$user" \
        SHELL=/bin/bash LANG=C.UTF-8 TERM="${TERM:-dumb}" SLURM_CONF="$DIR/etc/slurm.conf" "$@"
}

print_folder() {
    [[ ${1-home} =~ ^(home|etc)$ ]] || die "dir takes nothing, or 'etc'"
    echo "$DIR/${1-home}"
}

print_address() {
    local number
    number=$(host_number "${1-}")
    echo "${ADDRESSES[number]}"
}

print_log() {
    host_number "${1-}" >/dev/null
    cat "$DIR/hosts/$1/log"
}

# A process belongs to the host whose UTS namespace it is in.
print_processes() {
    local host pid namespace state command
    local -A host_of=()
    (($# == 0)) || host_number "$1" >/dev/null
    for host in "${HOSTS[@]}"; do
        read -r namespace <"$DIR/hosts/$host/uts"
        host_of[$namespace]=$host
    done
    nsenter --target "$INIT" --pid --mount ps -ww -e -o ruid=,pid=,utsns=,stat=,args= |
        sed -n "s/^ *$USER_ID //p" | while read -r pid namespace state command; do
        host=${host_of[$namespace]-}
        if [[ $state != Z* && -n $host && $host == "${1-$host}" ]]; then
            echo "$pid $host $command"
        fi
    done
}

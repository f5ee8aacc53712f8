# trust.bash - what the trust*.bats files share: changing one node's installation.
#
# shellcheck disable=SC2034 # The bats files use the names.

load helpers

HELPER=$DDP_PREFIX/libexec/spank-ddp/ddp-agent
STARTER=${HELPER%/*}/ddp-starter

# cover NODE PATH SOURCE - on that node alone, PATH shows SOURCE until uncover_all.
cover() {
    cluster root "$1" mount --bind "$3" "$2"
    echo "$1 $2" >>"$BATS_TEST_TMPDIR/covered"
}

uncover_all() {
    local node path
    [[ -e $BATS_TEST_TMPDIR/covered ]] || return 0
    while read -r node path; do
        cluster root "$node" umount --lazy "$path" </dev/null
    done < <(tac "$BATS_TEST_TMPDIR/covered")
    rm "$BATS_TEST_TMPDIR/covered"
}

# node_plugin_args NODE ARGS - gives that node its own copy of plugstack.conf.
node_plugin_args() {
    local etc
    etc=$(cluster dir etc)
    echo "optional $DDP_PREFIX/lib/slurm/spank_ddp.so $2" >"$etc/plugstack.$1"
    cover "$1" "$etc/plugstack.conf" "$etc/plugstack.$1"
}

# remove_helper NODE...
remove_helper() {
    local node
    mkdir -p "$CLUSTER_HOME/empty"
    for node; do
        cover "$node" "${HELPER%/*}" "$CLUSTER_HOME/empty"
    done
}

# replace_helper NODE... <<'EOF' - by that bash script. $1 is the plugin's version, $real is the true
# agent, and $between is programs/between.py.
replace_helper() {
    local node name=helper-$RANDOM
    {
        printf '%s\n' '#!/bin/bash' real=/mnt/prefix/libexec/spank-ddp/ddp-agent \
            'between="/usr/bin/python3 /mnt/src/tests/cluster/programs/between.py"'
        cat
    } | write_script "$name"
    for node; do
        cover "$node" "$HELPER" "$CLUSTER_HOME/$name"
    done
}

# fake_helper NODE <<'EOF' - the same, for one task. The script's stdout is its reply.
fake_helper() {
    {
        # shellcheck disable=SC2016 # The script expands them.
        echo '[[ -e /proc/self/fd/9 ]] || exec $between fake "$0" "$@"; exec >&9 2>/dev/null'
        cat
    } | replace_helper "$1"
}

# make_helpers_late NODE... - a helper waits while the file $GATE.NODE exists.
make_helpers_late() {
    replace_helper "$@" <<'EOF'
while [[ -e $GATE.$SLURMD_NODENAME ]]; do sleep 0.1; done
exec "$real" "$@"
EOF
}

# helper_listeners NODE - the TCP ports on which helpers listen there.
helper_listeners() {
    cluster root "$1" ss -Hltnp | awk '/ddp-agent/ { sub(/.*:/, "", $4); print $4 }'
}

log_has() {
    [[ $(cluster log "$1") == *"$2"* ]]
}

# Control characters other than the newline, in ASCII or as UTF-8.
refute_control_characters() {
    ! LC_ALL=C grep -qP '[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]' <<<"$1" ||
        fail "control characters in: ${1@Q}"
}

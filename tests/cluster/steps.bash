# steps.bash - helpers.bash, and shorthands for tests that launch a step and read what it printed.
#
# shellcheck disable=SC2034,SC2154 # The bats files use the names; "run" sets output and stderr.

load "${BASH_SOURCE[0]%/*}/helpers"

SHOW=/mnt/src/tests/cluster/programs/show
MEET=/mnt/src/tests/cluster/programs/meet.py
STAND_INS=LD_LIBRARY_PATH=/mnt/sim

# launch [NAME=VALUE...] CMD... - as the user, setting $status, $output and $stderr.
launch() {
    # An earlier step's report must not stand in for this one's.
    [[ $* != *=report.json* ]] || rm -f "$CLUSTER_HOME/report.json"
    run --separate-stderr on_cluster env "$@"
}

# require_stand_ins - skips the test in a build without CUDA.
require_stand_ins() {
    [[ -e $DDP_SIM_LIB/libcuda.so.1 ]] || skip "no GPU stand-ins: built without CUDA"
}

# assert_lines LINE... - the status was 0, and stdout has just these lines, in any order.
assert_lines() {
    assert_status 0 || return
    assert_equal "$(sort <<<"$output")" "$(printf '%s\n' "$@" | sort)" || fail "stderr: $stderr"
}

# assert_healthy [N] - the status was 0, and the plugin printed only its "ok" line, for N steps.
# A loaded machine may also make it say that it is waiting.
assert_healthy() {
    assert_status 0 || return
    assert_count "$stderr" '^ddp: ok: ' "${1:-1}" || return
    assert_equal "$(remarks "$stderr")" ''
}

# assert_silent - the status was 0, and the plugin printed nothing.
assert_silent() {
    assert_status 0 && refute_contains "$output$stderr" ddp:
}

# assert_report FILTER EXPECTED - of the file that --ddp-report=report.json wrote.
assert_report() {
    assert_json "$CLUSTER_HOME/report.json" "$@"
}

# reset_step_cluster - reset_cluster, and no report is left for the next test to find.
reset_step_cluster() {
    rm -f "$CLUSTER_HOME/report.json"
    reset_cluster
}

# set_gres_flags FLAGS - for a cluster of one node, and flags that take CUDA_VISIBLE_DEVICES away.
set_gres_flags() {
    sed -i "s/\$/ Flags=$1/" "$(cluster dir etc)/gres.conf"
    # These flags cannot change while slurmd runs. A new one ends the old one first.
    cluster root n1 slurmd -N n1 </dev/null >/dev/null 2>&1 3>&-
    wait_for 60 steps_get_no_cuda_list
}

steps_get_no_cuda_list() {
    DDP_TIMEOUT=10 on_cluster srun --gres=gpu:1 sh -c '! printenv CUDA_VISIBLE_DEVICES'
}

# make_image NAME - a folder with a few of this machine's programs, and the stand-ins in /opt/gpu.
# It has neither our files nor our libraries.
make_image() {
    local root=$CLUSTER_HOME/$1 programs=(/bin/{sh,true,printenv,ls,cat})
    mkdir -p "$root"/{bin,dev,etc,proc,sys,tmp,var/tmp,work,opt/gpu,.singularity.d/env}
    cp -L "${programs[@]}" "$root/bin"
    cp -P "$DDP_SIM_LIB"/* "$root/opt/gpu"
    ldd "${programs[@]}" "$DDP_SIM_LIB"/*.so* | grep -Eo '/(usr/)?lib[^ ]* ' | sort -u |
        xargs cp -L --parents -t "$root"
    touch "$root"/etc/{passwd,group} "$root"/.singularity.d/env/99-{base,runtimevars}.sh
    echo 'export LD_LIBRARY_PATH=/opt/gpu' >"$root/.singularity.d/env/90-environment.sh"
    chmod -R a+rX "$root"
}

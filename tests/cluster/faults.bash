# faults.bash - what the tests of broken steps share. Load it after helpers.
#
# shellcheck disable=SC2154 # bats's "run" sets status and output.

# A cluster whose tasks can be made late; see programs/late_plugin.c.
start_fault_cluster() {
    start_cluster "$@"
    local etc
    etc=$(cluster dir etc)
    cc -shared -fPIC -o "$etc/late.so" "$DDP_SOURCE/tests/cluster/programs/late_plugin.c"
    chmod 755 "$etc/late.so"
    add_late_plugin
    cp "$etc/plugstack.conf"{,.initial}
}

# Needed again after "cluster plugin-args".
add_late_plugin() {
    local etc
    etc=$(cluster dir etc)
    sed -i "1i optional $etc/late.so" "$etc/plugstack.conf"
}

# step [VARIABLE=VALUE...] -NCOUNT SRUN_ARG... - runs a step that prints "ran", and writes report.json.
step() {
    step_command "$@"
    run on_cluster "${STEP[@]}"
}

# spawn_step [VARIABLE=VALUE...] -NCOUNT SRUN_ARG... - the same in the background; see await_spawned.
spawn_step() {
    step_command "$@"
    spawn_on_cluster "$BATS_TEST_TMPDIR/step.log" "${STEP[@]}"
}

step_command() {
    rm -f "$CLUSTER_HOME"/{report.json,go,trace}
    STEP=(env LD_LIBRARY_PATH=/mnt/sim "LATE_UNTIL=$CLUSTER_HOME/go" "DDP_SIM_TRACE=$CLUSTER_HOME/trace")
    while [[ $1 == [A-Z]*=* ]]; do
        STEP+=("$1")
        shift
    done
    # The first nodes, even if the previous job is still completing on one of them.
    STEP+=(srun -Q --ddp=on --ddp-report=report.json -w "n[1-${1#-N}]" "$@" echo ran)
}

let_late_tasks_come() {
    touch "$CLUSTER_HOME/go"
}

step_has_printed() {
    grep -q -- "$1" "$SPAWNED_LOG"
}

trace_has() {
    grep -qE -- "$1" "$CLUSTER_HOME/trace" 2>/dev/null
}

assert_report() {
    assert_json "$CLUSTER_HOME/report.json" "$@"
}

# assert_refused REGEX - status 75, one error that matches, and no program.
assert_refused() {
    assert_status 75
    assert_count "$output" '^ddp: error:' 1
    assert_matches "$output" "^ddp: error: .*$1"
    refute_matches "$output" '^ran$'
}

# assert_blames NODE - that node alone is to be excluded.
assert_blames() {
    assert_matches "$output" "^ddp: +run again with --exclude=$1,"
}

# pid_of PROGRAM RANK - of that task's ddp-starter or ddp-gpu-probe, or its node's ddp-agent.
pid_of() {
    # shellcheck disable=SC2016 # The inner shell expands them.
    cluster root login bash -c '
        named() { grep -slx "$1" /proc/[0-9]*/comm | cut -d/ -f3; }
        for pid in $(named "${1/ddp-agent/ddp-starter}"); do
            grep -sqzx "SLURM_PROCID=$2" "/proc/$pid/environ" || continue
            [[ $1 == ddp-agent ]] || exec echo "$pid"
            for agent in $(named "$1"); do
                [[ ! /proc/$agent/ns/uts -ef /proc/$pid/ns/uts ]] || exec echo "$agent"
            done
        done
        exit 1' - "$1" "$2"
}

# signal_process SIGNAL PROGRAM RANK
signal_process() {
    local pid
    pid=$(wait_for 30 pid_of "$2" "$3") || return
    cluster root login kill "-$1" "$pid"
}

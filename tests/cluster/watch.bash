# watch.bash - steps that run in the background, side by side, so that their waits overlap.
#
# shellcheck disable=SC2034,SC2154 # The bats files use the names, and bats sets its own variables.

# shellcheck source=tests/cluster/steps.bash
source "${BASH_SOURCE[0]%/*}/steps.bash"

# Each task notes its process ID in STEP.RANK, and runs until it is given a command in STEP.RANK.do
# or the step's name has a file STEP.end.
write_idler() {
    write_script idler <<'END'
#!/bin/sh
me=$1.${RANK:-$SLURM_PROCID}
echo $$ >"$me.new" && mv "$me.new" "$me"
until [ -e "$me.do" ] || [ -e "$1.end" ]; do sleep 0.3; done
[ ! -e "$me.do" ] || . "./$me.do"
END
}

# begin STEP CMD... - in the background.
begin() {
    declare -gA STEP_PIDS
    spawn_on_cluster "$BATS_TEST_TMPDIR/$1.log" "${@:2}"
    STEP_PIDS[$1]=$SPAWNED
}

# idle STEP TASKS SRUN_FLAG... - begins a step of idlers, with the report STEP.json, and waits for them.
# With --gres it has stand-in GPUs, to which happens what the file STEP.events says.
idle() {
    local rank gpus=()
    [[ $* != *--gres* ]] || gpus=("$STAND_INS" DDP_SIM_EVENTS="$CLUSTER_HOME/$1.events")
    begin "$1" env "${gpus[@]}" \
        srun -Q -J "$1" --ddp=on --ddp-report="$1.json" -n "$2" "${@:3}" ./idler "$1"
    for ((rank = 0; rank < $2; rank++)); do
        wait_for 90 test -e "$CLUSTER_HOME/$1.$rank" || fail "$(said "$1")" || return
    done
}

# order STEP RANK COMMAND
order() {
    echo "$3" >"$CLUSTER_HOME/order" && mv "$CLUSTER_HOME/order" "$CLUSTER_HOME/$1.$2.do"
}

# signal_rank SIGNAL STEP RANK
signal_rank() {
    cluster root login kill -s "$1" "$(<"$CLUSTER_HOME/$2.$3")"
}

said() {
    cat "$BATS_TEST_TMPDIR/$1.log"
}

has_said() {
    [[ $(said "$1") == *"$2"* ]]
}

# await_words STEP TEXT [SECONDS]
await_words() {
    wait_for "${3:-100}" has_said "$1" "$2" || fail "it printed: $(said "$1")"
}

# conclude STEP - waits for its end, and sets $status and $output.
conclude() {
    SPAWNED=${STEP_PIDS[$1]} SPAWNED_LOG=$BATS_TEST_TMPDIR/$1.log await_spawned
}

# finish STEP - has its idlers exit with 0 first.
finish() {
    touch "$CLUSTER_HOME/$1.end"
    conclude "$1"
}

# assert_outcome STEP FILTER EXPECTED
assert_outcome() {
    assert_json "$CLUSTER_HOME/$1.json" ".outcome | $2" "$3"
}

# watchers [HOST] - their process IDs.
watchers() {
    cluster ps "$@" | awk '$3 ~ /ddp-agent$/ { print $1 }'
}

has_no_watcher() {
    [[ -z $(watchers "$@") ]]
}

# watcher_of STEP RANK - the watcher in that task's process group.
watcher_of() {
    local group
    group=$(cluster root login ps -o pgid= -p "$(<"$CLUSTER_HOME/$1.$2")")
    cluster root login pgrep -x ddp-agent -g "${group// /}"
}

# supervisor_of STEP
supervisor_of() {
    cluster root login pgrep -x ddp-supervisor -P "$(cluster root login pgrep -d, -f "^srun .*-J $1 ")"
}

job_of() {
    on_host login squeue -h -o %i -n "$1"
}

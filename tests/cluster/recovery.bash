# recovery.bash - steps.bash, and what the tests of spares, restarts and postmortems share.
#
# shellcheck disable=SC2016,SC2034,SC2154 # The cluster's shells expand these; "run" sets output.

load steps

# A program that prints where it runs, and how often it was started before.
WHERE='echo $SLURMD_NODENAME:$DDP_RESTART_COUNT'

# in_job SALLOC_ARG... <<'EOF' - runs stdin as the shell script of a job, from the login host.
in_job() {
    job_script
    launch "$STAND_INS" salloc -Q "$@" ./job.sh
}

# spawn_job SALLOC_ARG... <<'EOF' - the same in the background; see spawn_on_cluster.
spawn_job() {
    job_script
    let_jobs_complete
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" env "$STAND_INS" salloc -Q "$@" ./job.sh
}

job_script() {
    rm -f "$CLUSTER_HOME"/{running.*,pid,go,bad-gpu}
    { printf '#!/bin/bash\nWHERE=%q\n' "$WHERE" && cat; } | write_script job.sh
}

# A program that says that it runs, and stays until it is started again.
write_long_program() {
    write_script long.sh <<'SCRIPT'
#!/bin/sh
echo "$SLURMD_NODENAME:$DDP_RESTART_COUNT"
test "$DDP_RESTART_COUNT" = 0 || exit 0
echo "$SLURM_JOB_ID.$SLURM_STEP_ID" >"running.$SLURM_PROCID"
exec sleep 600
SCRIPT
}

tasks_run() {
    (($(cat "$CLUSTER_HOME"/running.* 2>/dev/null | wc -l) == $1))
}

# assert_takes_over SPARE NODE CAUSE_REGEX - in $stderr or $output, once.
assert_takes_over() {
    assert_count "${stderr-}"$'\n'"$output" "^ddp: the spare $1 takes the place of $2: .*$3" 1
}

# assert_nothing_follows - no check after the step, no culprit and no second start.
assert_nothing_follows() {
    refute_matches "${stderr-}"$'\n'"$output" '^ddp: .*(checking|postmortem|spare n|error)'
}

# With --task-prolog=$HOME/prolog, the GPU of the node that the file bad-gpu names fails from then on.
write_prolog() {
    write_script prolog <<'SCRIPT'
#!/bin/sh
test ! -s bad-gpu || echo "export DDP_SIM_FAULTS=flip_kernel@$(cat bad-gpu)"
SCRIPT
}

give_up() {
    cluster root login scontrol update "NodeName=$1" State=DOWN Reason=test
}

# cut_off NODE - from all other hosts.
cut_off() {
    local host
    for host in login $(cluster root login sinfo -hN -o %N); do
        [[ $host == "$1" ]] || cluster fault cut "$1" "$host"
    done
}

# submit_job SBATCH_ARG... <<'EOF' - as spawn_job does, with sbatch. Sets JOB_ID, and LOG to its output.
submit_job() {
    job_script
    JOB_ID=$(on_cluster env "$STAND_INS" sbatch --parsable -o job-%j.log "$@" job.sh)
    LOG=$CLUSTER_HOME/job-$JOB_ID.log
}

# await_log REGEX - and sets $output to that log.
await_log() {
    wait_for "${DDP_TIMEOUT:-120}" grep -Eqs "$1" "$LOG" || fail "it printed: $(<"$LOG")" || return
    output=$(<"$LOG")
}

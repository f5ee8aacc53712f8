# differential.bash - run a job script four ways at once, and hold the results against each other.
#
# Each way has a cluster of its own: "plain" has no flag, "flag" adds --ddp=on to sbatch, "default" is
# a site with default=on, and "check" one with default=check, which needs no cure. All must end with status 0, print the same apart from our own
# lines, and leave the same files. A script's comments say what else is right:
#
#   # Deserves: REGEX     a warning that the flag must print; any other is false
#   # Cure: FLAG          released behaviour conflicts with the script, which ends otherwise under the
#                         flag unless sbatch gets FLAG too
#
# shellcheck disable=SC2154 # helpers.bash sets CLUSTER and CLUSTER_HOME.

# shellcheck source=../cluster/helpers.bash
source "${BASH_SOURCE[0]%/*}/../cluster/helpers.bash"

export DDP_TIMEOUT=${DDP_TIMEOUT:-300}
JOBS=$DDP_SOURCE/tests/differential/jobs
WAYS=(plain flag default check)
# Only the backfill scheduler starts heterogeneous jobs.
BACKFILL=(--conf SchedulerType=sched/backfill
    --conf 'SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1')
JOB_ENVIRONMENT=(LD_LIBRARY_PATH=/mnt/sim PROGRAMS=/mnt/src/tests/differential/programs
    TORCH_CPP_LOG_LEVEL=ERROR PYTHONDONTWRITEBYTECODE=1
    OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,tcp' OMPI_MCA_mpi_yield_when_idle=1)

require_extras() {
    [[ -e /var/cache/spank-ddp/frameworks/extras/installed.txt ]] ||
        skip "no Ray, Ignite or Hydra: run scripts/install-deps extras"
}

start_clusters() {
    local way
    local -A settings=([default]=default=on [check]=default=check)
    [[ -e $DDP_SIM_LIB/libcuda.so.1 ]] || skip "no GPU stand-ins: built without CUDA"
    for way in "${WAYS[@]}"; do
        start_cluster --nodes 3 --gpus 4 --plugin-args "${settings[$way]-}" "${BACKFILL[@]}"
        echo "$CLUSTER" >"$BATS_FILE_TMPDIR/$way"
    done
}

# in_way WAY CMD... - with that way's cluster as the current one.
in_way() {
    local CLUSTER CLUSTER_HOME
    CLUSTER=$(<"$BATS_FILE_TMPDIR/$1")
    CLUSTER_HOME=$(cluster dir)
    "${@:2}"
}

in_each_way() {
    local way
    for way in "${WAYS[@]}"; do
        [[ ! -e $BATS_FILE_TMPDIR/$way ]] || in_way "$way" "$@" || return
    done
}

# stated JOB KEY
stated() {
    sed -n "s/^# $2: //p" "$JOBS/$1.sbatch"
}

# Lists and removes what the user has in the nodes' own folders, without the names' random ends.
take_local_files() {
    local node root
    for node in n1 n2 n3; do
        root=/proc/$(cut -d' ' -f1 "$CLUSTER_HOME/../init")/root/proc/$(<"$CLUSTER_HOME/../hosts/$node/pid")/root
        find "$root"/{tmp,dev/shm} -mindepth 1 -maxdepth 1 ! -user root -printf "$node %f\n" -exec rm -r {} +
    done | sed -E 's/[-_.].*//' | sort
}

# run_job RESULT JOB SBATCH_ARG... - waits for it and for all that it submits, and describes the
# outcome in the folder RESULT.
run_job() {
    local result=$BATS_TEST_TMPDIR/$1 work=$CLUSTER_HOME/work
    mkdir "$result"
    rm -rf "$work" "$CLUSTER_HOME"/std{out,err}
    on_host login env "${JOB_ENVIRONMENT[@]}" /mnt/src/tests/differential/submit "${@:3}" \
        "/mnt/src/tests/differential/jobs/$2.sbatch" >"$result/status" ||
        fail "the way '$1' printed: $(cat "$CLUSTER_HOME"/std{out,err})" || return
    sort "$CLUSTER_HOME/stdout" >"$result/stdout"
    cp "$CLUSTER_HOME/stderr" "$result.stderr"
    { grep -Ev '^( *[0-9]+: )?ddp:' "$result.stderr" || true; } | mask_numbers | sort >"$result/stderr"
    cp -r "$work" "$result/files"
    take_local_files >"$result/local-files"
}

# Times and IDs differ between any two runs. It is also chance whether Slurm says that it waits for
# a step, how often submitit polls sacct, and whether the torchrun that hosts the store ends before
# another has done with it, which then complains and succeeds.
mask_numbers() {
    sed -E '/^srun: (Job [0-9]+ step creation|Step created)|^Slurm accounting|Bypassing sacct/d
        /has failed to shutdown the rendezvous/d
        s/[0-9]+/N/g'
}

our_remarks() {
    remarks "$(sed -E 's/^ *[0-9]+: ddp:/ddp:/' "$BATS_TEST_TMPDIR/$1.stderr")" | grep -v '^ddp:   ' || true
}

# assert_says_only WAY REGEXES
assert_says_only() {
    local said
    said=$(our_remarks "$1")
    [[ -z $2 ]] || said=$(grep -Ev -- "$2" <<<"$said") || true
    [[ -z $said ]] || fail "the way '$1' printed what the job does not deserve:" "$said"
}

assert_same_as_plain() {
    diff -ru "$BATS_TEST_TMPDIR"/{plain,"$1"} ||
        fail "the way '$1' differs; it printed:" "$(<"$BATS_TEST_TMPDIR/$1.stderr")"
}

assert_conflict_is_real() {
    in_way flag run_job uncured "$1" --ddp=on
    ! diff -rq -x stderr "$BATS_TEST_TMPDIR"/{plain,uncured} >/dev/null || fail "$1 needs no cure"
}

# compare JOB
compare() {
    local cure deserved pattern pid pids=()
    read -ra cure <<<"$(stated "$1" Cure)"
    deserved=$(stated "$1" Deserves)
    in_way plain run_job plain "$1" 3>&- &
    pids+=($!)
    in_way flag run_job flag "$1" --ddp=on "${cure[@]}" 3>&- &
    pids+=($!)
    in_way check run_job check "$1" 3>&- &
    pids+=($!)
    in_way default run_job default "$1" "${cure[@]}" 3>&- &
    for pid in "${pids[@]}" $!; do
        wait "$pid"
    done

    assert_equal "$(<"$BATS_TEST_TMPDIR/plain/status")" ExitCode=0:0 ||
        fail "$(<"$BATS_TEST_TMPDIR/plain.stderr")"
    [[ -s $BATS_TEST_TMPDIR/plain/stdout ]] || fail "the job printed nothing to compare"
    refute_contains "$(<"$BATS_TEST_TMPDIR/plain.stderr")" ddp:
    assert_same_as_plain flag
    assert_same_as_plain default
    assert_same_as_plain check
    assert_says_only check ""
    assert_says_only flag "$deserved"
    assert_says_only default "$deserved"
    while read -r pattern; do
        [[ -z $pattern ]] || assert_matches "$(our_remarks flag)" "$pattern"
    done <<<"$deserved"
    ((${#cure[@]} == 0)) || assert_conflict_is_real "$1"
    in_way flag assert_clean
    in_way default assert_clean
    in_way check assert_clean
}

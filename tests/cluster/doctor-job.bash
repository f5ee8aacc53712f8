# doctor-job.bash - what the tests of ddp-doctor job share. Load it after helpers.

# submit SBATCH_ARG... - sets JOB.
# shellcheck disable=SC2034 # The tests use it.
submit() {
    rm -f "$CLUSTER_HOME"/{ready.*,sleep.*,napping}
    JOB=$(on_cluster sbatch --parsable -o job.out "$@")
}

await_files() {
    local name
    for name; do
        wait_for 180 test -e "$CLUSTER_HOME/$name" || fail "$(cat "$CLUSTER_HOME/job.out")" || return
    done
}

# nap RANK - has that rank of a stuck_*.py fall asleep.
nap() {
    touch "$CLUSTER_HOME/sleep.$1"
    await_files napping
}

# doctor ARG... - the time allowed is for a loaded machine; it ends as soon as it can.
doctor() {
    run on_cluster ddp-doctor job --timeout=60 "$@"
}

# assert_named STATUS REGEX - the latest doctor found that, and nothing else.
# shellcheck disable=SC2154 # bats's "run" sets output.
assert_named() {
    assert_status "$1" && assert_count "$output" '^(error|warning): ' 1 &&
        assert_matches "$output" "^(error|warning): $2"
}

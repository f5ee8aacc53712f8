#!/usr/bin/env bats
# ddp-doctor restart.
#
# shellcheck disable=SC2016 # The cluster's shells expand these.

load helpers
load doctor-job

setup_file() {
    start_cluster --nodes 3
    write_script work <<'END'
#!/bin/sh
trap 'exit 0' TERM
echo "attempt $DDP_RESTART_COUNT on $SLURMD_NODENAME"
touch "ready.$DDP_RESTART_COUNT.$RANK"
until [ -e go ]; do sleep 0.2; done
END
}
teardown_file() { stop_cluster; }
teardown() {
    rm -f "$CLUSTER_HOME/go"
    reset_cluster
}

restart() {
    run on_cluster ddp-doctor restart "$@"
}

finish_job() {
    touch "$CLUSTER_HOME/go"
    wait_for 60 job_has_ended "$JOB"
    output=$(<"$CLUSTER_HOME/job.out")
}

@test "a step starts again at the user's word, on a spare if asked, and uses up no restart" {
    submit -N3 --ddp-spares=1 --ddp-restarts=1 --wrap 'srun ./work; echo "status $?"'
    await_files ready.0.{0,1}
    restart "$JOB" --without n2
    assert_status 0
    await_files ready.1.{0,1}
    restart "$JOB" --without n1
    assert_status 78
    assert_contains "$output" 'cannot start again: no spare is free'
    restart "$JOB" --without n2
    assert_status 78
    assert_contains "$output" 'does not run on n2'
    restart "$JOB"
    assert_status 0
    await_files ready.2.{0,1}
    finish_job
    assert_matches "$output" '^attempt 2 on n3'
    assert_matches "$output" '^status 0'
    assert_count "$output" 'and the step 1 restart ' 2
    refute_contains "$output" --exclude
}

@test "spares alone are enough; a step with neither is left running" {
    submit -N3 --ddp-spares=1 --wrap 'srun ./work'
    await_files ready.0.{0,1}
    restart "$JOB" --without=n1
    assert_status 0
    await_files ready.1.{0,1}
    finish_job
    assert_matches "$output" '^attempt 1 on n3'

    rm "$CLUSTER_HOME/go"
    submit -N2 --ddp=on --wrap 'srun ./work'
    await_files ready.0.{0,1}
    restart "$JOB"
    assert_status 78
    assert_contains "$output" 'it has no --ddp-restarts, and its job has no spares'
    finish_job
    assert_count "$output" '^attempt' 2
}

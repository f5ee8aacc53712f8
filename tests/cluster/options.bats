#!/usr/bin/env bats
# options.bats - flags, variables and site settings: which wins, and what is refused.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() { start_cluster --nodes 2; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

jobs_submitted() {
    cluster root login sdiag | grep 'Jobs submitted'
}

@test "without --ddp the plugin does nothing, whatever its other options say" {
    launch SLURM_DDP_ENV=ranks srun --ddp-explain --ddp-report=report.json -N2 "$SHOW" RANK PMIX_RANK
    assert_lines '- -' '- -'
    assert_silent
    [[ ! -e $CLUSTER_HOME/report.json ]]
}

@test "srun's flag beats the variable, which beats the job's flag, which beats the site" {
    cluster plugin-args report=by-site
    write_script steps <<'EOF'
#!/bin/sh
written() { echo by-*; rm by-*; }
srun true; written
[ "$1" = all ] || exit 0
export SLURM_DDP_REPORT=by-variable
srun true; written
srun --ddp-report=by-flag true; written
EOF
    launch salloc --ddp=on -n1 ./steps
    assert_lines by-site
    launch salloc --ddp=on --ddp-report=by-job -n1 ./steps all
    assert_equal "$output" $'by-job by-site\nby-site by-variable\nby-flag by-site'
    run_batch --ddp=on --ddp-report=by-job -n1 steps all
    assert_equal "$output" $'by-job by-site\nby-site by-variable\nby-flag by-site'
}

@test "--ddp itself has the same order" {
    launch SLURM_DDP=on srun -n1 "$SHOW" RANK
    assert_lines 0
    launch SLURM_DDP=on srun --ddp=off -n1 "$SHOW" RANK
    assert_lines -
    launch salloc --ddp=on -n1 env SLURM_DDP=off srun "$SHOW" RANK
    assert_lines -
    launch salloc --ddp=off -N2 env SLURM_DDP=on srun --ddp-report=report.json "$SHOW" RANK
    assert_lines 0 1
    assert_report .bootstrap "$USUAL_ROUTE"
}

@test "values ignore letter case, may be a word of their own, and take yes, true and 1" {
    launch srun -J name --ddp YES --ddp-check Off -N 2 "$SHOW" RANK
    assert_lines 0 1
    assert_matches "$stderr" '^ddp: ok: .*roll call only'
    launch SLURM_DDP=1 srun -n1 "$SHOW" RANK
    assert_lines 0
}

@test "a bad value is refused with the valid ones, before anything is allocated" {
    local before command flag valid
    before=$(jobs_submitted)
    while read -r command flag valid; do
        launch "$command" --ddp=on "$flag" -N2 "$SHOW" </dev/null
        assert_status 78
        assert_count "$stderr" . 1
        assert_matches "$stderr" "^ddp: error: $flag is not valid: write $valid"
    done <<'EOF'
srun --ddp=maybe --ddp=on or --ddp=off
srun --ddp= --ddp=on
srun --ddp-check=all auto, off, host or full
srun --ddp-bind=gpu auto, single or none
srun --ddp-env=mpi auto, ranks, node, torchrun or none
srun --ddp-on-fail=retry abort, warn or requeue
srun --ddp-timeout=0 a whole number of seconds
srun --ddp-timeout=5m a whole number of seconds
srun --ddp-timeout=nccl:9 .* arrival:600,link:5,gpu:180
srun --ddp-report= a file name
sbatch --ddp-check=all auto, off, host or full
salloc --ddp=maybe --ddp=on
EOF
    for command in srun sbatch salloc; do
        launch SLURM_DDP_BIND=gpu "$command" --ddp=on "$SHOW"
        assert_status 78
        assert_contains "$stderr" 'SLURM_DDP_BIND=gpu is not valid: write auto, single or none'
    done
    assert_equal "$(jobs_submitted)" "$before"
}

@test "a bare --ddp, which swallows the program's name, is told to write --ddp=on" {
    launch srun --ddp python train.py
    assert_status 78
    assert_contains "$stderr" 'write --ddp=on'
}

@test "a bare --ddp in a generated batch script is told how to write it in YAML" {
    printf '%s\n' '#!/bin/sh' '#SBATCH --ddp' '#SBATCH --error=log' true | write_script job.sh
    launch sbatch job.sh
    assert_status 78
    assert_matches "$stderr" 'write --ddp=on .* ddp: "on"'
}

@test "a bad variable does not stop a step that has --ddp off" {
    launch SLURM_DDP_CHECK=all srun -n1 true
    assert_silent
}

@test "--help shows every option" {
    local command
    for command in srun sbatch salloc; do
        launch "$command" --help
        assert_count "$output" '^ +--ddp(-(check|bind|env|on-fail|timeout|report|explain|ignore))?[=[]' 9
    done
}

@test "the report's name takes the job and the step" {
    launch srun --ddp=on --ddp-report=r-%j-%s.json -n1 "$SHOW" SLURM_JOB_ID
    assert_json "$CLUSTER_HOME/r-$output-0.json" '[.job, .step, .verdict]' "[\"$output\",\"0\",\"pass\"]"
}

@test "default=on covers a plain srun, and a user can opt out" {
    cluster plugin-args default=on
    launch srun -N2 "$SHOW" RANK WORLD_SIZE
    assert_lines '0 2' '1 2'
    assert_silent
    launch srun --ddp=off -N2 "$SHOW" RANK
    assert_lines - -
    assert_silent
}

@test "under default=on a refusal is only a warning, and one task's failure spares the others" {
    cluster plugin-args default=on
    write_script torchrun <<<$'#!/bin/sh\necho ran'
    launch srun -N1 -n2 ./torchrun --nproc-per-node=2 train.py
    assert_lines ran ran
    assert_matches "$stderr" '^ddp: warning: torchrun starts'
    launch srun -N2 sh -c '[ "$RANK" = 0 ] || exit 7; sleep 2; echo survived'
    assert_status 7
    assert_equal "$output" survived
}

@test "enabled=no runs the step as on plain Slurm, and tells only a user who asked" {
    cluster plugin-args 'enabled=no default=on'
    launch srun --ddp=on -N2 "$SHOW" RANK PMIX_RANK
    assert_lines '- -' '- -'
    assert_count "$stderr" '^ddp:' 1
    assert_contains "$stderr" 'this site has switched it off'
    launch srun -N2 "$SHOW" RANK
    assert_lines - -
    assert_silent
}

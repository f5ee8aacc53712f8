#!/usr/bin/env bats
# mistakes-cpus.bats - a binding that a job inherits, on nodes where Slurm binds tasks.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() {
    (($(nproc) > 1)) || skip "one CPU"
    start_cluster --nodes 2 --affinity
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

@test "a job submitted from a step is told of the SLURM_CPU_BIND that it inherits" {
    write_script inner.sh <<'EOF'
#!/bin/bash
srun sh -c 'taskset -cp $$ | cut -d: -f2' >inherited.out 2>inherited.err
unset SLURM_CPU_BIND
srun sh -c 'taskset -cp $$ | cut -d: -f2' >cured.out 2>cured.err
EOF
    launch srun -w n1 -n1 --cpu-bind=map_cpu:0 sbatch --parsable --ddp=on -w n2 -n2 inner.sh
    wait_for 120 job_has_ended "$output"
    assert_count "$(sort -u "$CLUSTER_HOME/inherited.out")" . 1
    assert_count "$(<"$CLUSTER_HOME/inherited.err")" '^ddp: warning: SLURM_CPU_BIND=.* 2 tasks on n2 to 1 of' 1
    assert_contains "$(<"$CLUSTER_HOME/inherited.err")" 'unset SLURM_CPU_BIND'
    assert_count "$(sort -u "$CLUSTER_HOME/cured.out")" . 2
    assert_equal "$(remarks "$(<"$CLUSTER_HOME/cured.err")")" ''
}

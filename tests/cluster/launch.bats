#!/usr/bin/env bats
# launch.bats - a step with --ddp=on gets its variables, and everything else is as without it.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() { start_cluster --nodes 3; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# added_names BEFORE AFTER - the variables that only the second of two saved environments has.
added_names() {
    comm -13 <(cut -d= -f1 "$CLUSTER_HOME/$1" | sort) <(cut -d= -f1 "$CLUSTER_HOME/$2" | sort)
}

@test "every task gets its variables, after exactly one line" {
    launch srun -Q --ddp=on --ddp-report=report.json -N3 --ntasks-per-node=2 "$SHOW" RANK \
        WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK GROUP_RANK NNODES MASTER_ADDR SLURMD_NODENAME
    assert_lines '0 6 0 2 0 0 3 n1 n1' '1 6 1 2 0 0 3 n1 n1' '2 6 0 2 1 1 3 n1 n2' \
        '3 6 1 2 1 1 3 n1 n2' '4 6 0 2 2 2 3 n1 n3' '5 6 1 2 2 2 3 n1 n3'
    assert_healthy
    refute_matches "$stderr" '^([^d]|d[^d])'
    assert_matches "$stderr" '^ddp: ok: 6 ranks on 3 nodes, host all-reduce verified, .* GB/s, .* s$'
    assert_report '[.schema, .world_size, (.ranks | map(.node))]' '[1,6,["n1","n1","n2","n2","n3","n3"]]'
    assert_report '.checks | map(.name)' '["roll_call","host","gpu","peer","nccl"]'
    assert_report '.checks[2:] | map(.status) | unique' '["skipped"]'
    assert_clean
}

@test "the ranks form a world, having met through PMIx" {
    require_pmix
    cluster plugin-args bootstrap=pmix
    launch srun --ddp=on --ddp-report=report.json -N3 --ntasks-per-node=2 "$MEET"
    assert_lines 'world of 6'
    assert_report .bootstrap pmix
}

@test "PMIx is the route unless the site or the user has chosen otherwise" {
    require_pmix
    launch srun --ddp=on --ddp-report=report.json -N3 true
    assert_report .bootstrap pmix
    launch srun --ddp=on --ddp-report=report.json --mpi=none -N3 "$MEET"
    assert_lines 'world of 3'
    assert_report .bootstrap direct
    cluster plugin-args bootstrap=direct
    launch srun --ddp=on --ddp-report=report.json -N3 --ntasks-per-node=2 "$MEET"
    assert_lines 'world of 6'
    assert_healthy
    assert_report .bootstrap direct
}

@test "bootstrap=pmix refuses a step that has no PMIx" {
    cluster plugin-args bootstrap=pmix
    launch srun --ddp=on --mpi=none -N2 echo ran
    assert_status 78
    assert_contains "$stderr" --mpi=pmix
    assert_equal "$output" ''
}

@test "#SBATCH --ddp=on reaches a plain srun, and replaces the script's own RANK" {
    write_script job <<EOF
#!/bin/sh
#SBATCH --ddp=on -N2 --ntasks-per-node=2
$SHOW RANK MASTER_ADDR
export RANK=\$SLURM_PROCID WORLD_SIZE=1
srun $SHOW RANK WORLD_SIZE
EOF
    run_batch job
    assert_lines '- -' '0 4' '1 4' '2 4' '3 4'
    assert_healthy
}

@test "the job's flags reach srun under --export=NONE" {
    run_batch --ddp=on --ddp-check=off --export=NONE -N2 --wrap "srun $SHOW RANK WORLD_SIZE"
    assert_lines '0 2' '1 2'
    assert_matches "$stderr" '^ddp: ok: .*roll call only'
    launch srun --ddp=on --ddp-report=report.json --export=NONE -N2 "$SHOW" RANK WORLD_SIZE
    assert_lines '0 2' '1 2'
    assert_report .bootstrap "$USUAL_ROUTE"
}

@test "salloc --ddp=on reaches a plain srun" {
    launch salloc --ddp=on -N2 srun "$SHOW" RANK WORLD_SIZE
    assert_lines '0 2' '1 2'
    assert_healthy
}

@test "an inner --ddp=off leaves no trace" {
    write_script job <<'EOF'
#!/bin/sh
srun --ddp=off sh -c 'env >env.off.$SLURM_PROCID'
env $(env | sed -n 's/^\([^=]*OPTION_ddp[^=]*\)=.*/-u \1/p') srun sh -c 'env >env.plain.$SLURM_PROCID'
EOF
    run_batch --ddp=on -N2 job
    assert_silent
    # Slurm itself carries the flag, and these differ between any two steps.
    local slurms='OPTION_ddp_ddp=|^SLURM_(STEP_?ID|TASK_PID|.*_PORT)='
    diff <(grep -Ev "$slurms" "$CLUSTER_HOME/env.off.1" | sort) \
        <(grep -Ev "$slurms" "$CLUSTER_HOME/env.plain.1" | sort)
    refute_matches "$(<"$CLUSTER_HOME/env.off.1")" 'PMIX|^DDP_|SLURM_(DDP|MPI_TYPE|KILL_BAD)|^MASTER_'
}

@test "the program gets the documented variables, and none of PMIx or of the plugin's own" {
    launch srun -N2 sh -c 'env >env.plain.$SLURM_PROCID'
    launch SLURM_DDP=on srun -N2 sh -c 'env >env.on.$SLURM_PROCID'
    assert_healthy
    assert_equal "$(added_names env.on.1 env.plain.1)" ''
    output=$(added_names env.plain.1 env.on.1)
    assert_lines CUPYX_DISTRIBUTED_{HOST,PORT} DDP_{EXPORTED,RESTART_COUNT,STEP} GROUP_RANK \
        JAX_COORDINATOR_{ADDRESS,PORT} LOCAL_{RANK,WORLD_SIZE} MASTER_ADDR MASTER_PORT \
        NCCL_PROFILER_PLUGIN NNODES NODE_RANK RANK SLURM_DDP SLURM_NTASKS_PER_NODE WORLD_SIZE
}

@test "the user's own PMIx settings stay" {
    launch PMIX_MCA_psec=native PMIX_PREFIX=/opt/mine srun --ddp=on -N2 "$SHOW" PMIX_{MCA_psec,PREFIX,RANK}
    assert_lines 'native /opt/mine -' 'native /opt/mine -'
}

@test "the program inherits no descriptor, child, blocked signal or limit from the check" {
    write_script inheritance <<'EOF'
#!/bin/sh
read -r children <"/proc/$$/task/$$/children"
echo "children: $children"
ls /proc/self/fd | xargs
grep -E '^Sig(Blk|Ign)' /proc/self/status
cksum </proc/self/limits
EOF
    launch srun -N2 --ntasks-per-node=2 ./inheritance
    assert_count "$output" '^SigBlk' 4
    local plain=$output
    launch srun --ddp=on -N2 --ntasks-per-node=2 ./inheritance
    assert_lines "$plain"
}

@test "a nested srun forms a world of its own, or without --ddp inherits none" {
    write_script outer <<EOF
#!/bin/sh
[ "\$RANK" = 3 ] || exit 0
echo "\$MASTER_PORT" >outer.port
srun --overlap -N1 -n1 $SHOW RANK MASTER_ADDR SLURM_NTASKS_PER_NODE DDP_EXPORTED
srun --ddp=on --overlap -N1 -n2 -w n2 $SHOW RANK WORLD_SIZE MASTER_ADDR NNODES
srun --ddp=on --overlap -N2 -n2 sh -c 'grep -x "\$MASTER_PORT" outer.port; exec $MEET'
EOF
    launch srun --ddp=on -N2 -n4 -c8 ./outer
    assert_lines '- - - -' '0 2 n2 1' '1 2 n2 1' 'world of 2'
    assert_healthy 3
}

@test "a one-task step in a larger job is left unchecked and prints only its own output" {
    run_batch --ddp=on -N2 --wrap 'ip=$(srun -N1 -n1 hostname -i); echo "[$ip]"'
    assert_lines "[$(cluster addr n1)]"
    assert_silent
}

@test "--ddp=on after the program's name is the program's" {
    launch srun -N2 sh -c 'echo "$1 ${RANK-none} ${SLURM_MPI_TYPE-none} ${PMIX_RANK-none}"' sh --ddp=on
    assert_lines '--ddp=on none none none' '--ddp=on none none none'
    assert_silent
}

@test "stdin and stdout pass through untouched" {
    seq 5000 >"$BATS_TEST_TMPDIR/input"
    local sum
    sum=$(cksum <"$BATS_TEST_TMPDIR/input")
    launch srun --ddp=on -N2 cksum <"$BATS_TEST_TMPDIR/input"
    assert_lines "$sum" "$sum"
}

@test "an srun whose stderr is closed runs, though the check has a line for it" {
    launch sh -c 'exec srun --ddp=on -N2 printenv WORLD_SIZE 2>&-'
    assert_lines 2 2
}

@test "the program's exit status is the step's" {
    launch srun --ddp=on -N2 -n4 sh -c 'exit 42'
    assert_status 42
    assert_count "$stderr" '^ddp: (ok|error)' 1
    launch srun --ddp=on -n1 sh -c 'exit 3'
    assert_status 3
}

both_are_ready() {
    [[ -e $CLUSTER_HOME/ready.0 && -e $CLUSTER_HOME/ready.1 ]]
}

@test "signals reach the program" {
    write_script trapper <<'EOF'
#!/bin/sh
trap 'echo "rank $RANK got USR1"; exit 0' USR1
: >"ready.$RANK"
while :; do sleep 0.1 & wait; done
EOF
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun --ddp=on -N2 ./trapper
    wait_for 60 both_are_ready
    kill -USR1 "$SPAWNED"
    await_spawned
    assert_status 0
    assert_count "$output" '^rank [01] got USR1$' 2
}

@test "a failing rank ends the step" {
    launch srun --ddp=on --ddp-grace=1 -N2 sh -c '[ "$RANK" = 0 ] || exit 7; sleep 60 && echo survived'
    assert_status 7
    assert_contains "$stderr" 'task 1: Exited with exit code 7'
    assert_equal "$output" ''
    assert_clean
}

@test "the user's --kill-on-bad-exit=0 lets the other ranks finish" {
    launch srun --ddp=on --kill-on-bad-exit=0 -N2 sh -c '[ "$RANK" = 0 ] || exit 7; sleep 2; echo survived'
    assert_status 7
    assert_equal "$output" survived
}

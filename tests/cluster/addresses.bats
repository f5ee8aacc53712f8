#!/usr/bin/env bats
# addresses.bats - MASTER_ADDR and MASTER_PORT work, whatever the layout of the step.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

# Only the backfill scheduler starts heterogeneous jobs.
setup_file() {
    start_cluster --nodes 3 --conf SchedulerType=sched/backfill \
        --conf SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# Shows the task's place, and then forms the world.
PLACE=(sh -c "$SHOW RANK SLURMD_NODENAME LOCAL_RANK NODE_RANK MASTER_ADDR; exec $MEET")

@test "a cyclic distribution is one world" {
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        launch srun --ddp=on -m cyclic -N2 --ntasks-per-node=2 "${PLACE[@]}"
        assert_lines '0 n1 0 0 n1' '1 n2 0 1 n1' '2 n1 1 0 n1' '3 n2 1 1 n1' 'world of 4'
        assert_healthy
    done
}

@test "under an arbitrary distribution the master is rank 0's node, though it is listed last" {
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        launch srun --ddp=on --ddp-timeout=30 -m arbitrary -w n3,n1,n2 -n3 "${PLACE[@]}"
        assert_lines '0 n3 0 0 n3' '1 n1 0 1 n3' '2 n2 0 2 n3' 'world of 3'
        assert_healthy
    done
}

@test "the same holds for a host file in a job, under --export=NONE" {
    printf '%s\n' n3 n2 n1 n3 n2 n1 | write_script hosts
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        launch salloc -N3 -n6 --ntasks-per-node=2 env SLURM_HOSTFILE=hosts \
            srun --ddp=on --ddp-timeout=30 --export=NONE -m arbitrary "$SHOW" RANK SLURMD_NODENAME MASTER_ADDR
        assert_lines '0 n3 n3' '1 n2 n3' '2 n1 n3' '3 n3 n3' '4 n2 n3' '5 n1 n3'
    done
}

@test "a step on the job's later nodes meets on its own first node" {
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        launch salloc --ddp=on --ddp-timeout=30 -N3 srun -r1 -N2 -n2 "${PLACE[@]}"
        refute_contains "$stderr" error
        assert_lines '0 n2 0 0 n2' '1 n3 0 1 n2' 'world of 2'
        assert_healthy
    done
}

@test "a heterogeneous step is one world" {
    for route in "${ROUTES[@]}"; do
        cluster plugin-args "bootstrap=$route"
        launch salloc -N3 srun --ddp=on --ddp-timeout=30 -w n3 -N1 -n1 "${PLACE[@]}" : \
            -w n1,n2 -N2 -n2 "${PLACE[@]}"
        assert_lines '0 n3 0 0 n3' '1 n1 0 1 n3' '2 n2 0 2 n3' 'world of 3'
        assert_healthy
    done
}

@test "PMIx is not switched on for it, since srun could then hang as it ends" {
    require_pmix
    local switched_on='^srun: mpi +: pmix'
    launch salloc -N2 srun -v --ddp=on -N2 true
    assert_matches "$stderr" "$switched_on"
    launch salloc -N2 srun -v --ddp=on -N1 -n1 true : -N1 -n1 true
    assert_healthy
    refute_matches "$stderr" "$switched_on"
}

@test "a step in which only a later component has the flag is one world" {
    launch salloc -N3 srun -w n2 -N1 -n1 "${PLACE[@]}" : --ddp=on --ddp-timeout=30 -w n1,n3 -N2 -n2 "${PLACE[@]}"
    assert_lines '0 n2 0 0 n2' '1 n1 0 1 n2' '2 n3 0 2 n2' 'world of 3'
}

@test "in a heterogeneous job each srun is one world" {
    write_script job <<EOF
#!/bin/sh
#SBATCH --ddp=on --ddp-timeout=30 -N1 -w n3
#SBATCH hetjob
#SBATCH -N2 -w n[1-2]
srun --het-group=0,1 $MEET
srun --het-group=0,1 --mpi=none $MEET
srun --het-group=1 $MEET
EOF
    run_batch job
    assert_lines 'world of 3' 'world of 3' 'world of 2'
    assert_healthy 3
}

@test "the user's MASTER_ADDR and MASTER_PORT are kept if they work" {
    launch MASTER_ADDR="$(cluster addr n1)" MASTER_PORT=29500 srun --ddp=on -N2 \
        sh -c "$SHOW MASTER_ADDR MASTER_PORT; exec $MEET"
    assert_lines "$(cluster addr n1) 29500" "$(cluster addr n1) 29500" 'world of 2'
    assert_healthy
}

@test "a MASTER_PORT that is taken is replaced, with a warning" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun -w n1 -n1 python3 -uc \
        'import socket, time; held = socket.create_server(("", 29501)); print("held"); time.sleep(100)'
    wait_for 60 grep -q held "$BATS_TEST_TMPDIR/log"
    launch MASTER_PORT=29501 srun --ddp=on -N2 -w n1,n2 "$MEET"
    assert_lines 'world of 2'
    assert_count "$stderr" '^ddp: warning: MASTER_PORT=29501 is not free on n1, so this step gets 2[5-8][0-9]{3}$' 1
}

@test "a MASTER_ADDR or MASTER_PORT that cannot work is replaced, with a warning" {
    for address in localhost n2 nowhere; do
        launch MASTER_ADDR=$address MASTER_PORT=http srun --ddp=on --ddp-check=off -N2 "$SHOW" MASTER_ADDR
        assert_lines n1 n1
        assert_count "$stderr" "^ddp: warning: MASTER_(ADDR=$address does not lead|PORT=http is not a port)" 2
    done
}

@test "MASTER_ADDR=localhost is kept on one node" {
    launch MASTER_ADDR=localhost srun --ddp=on -N1 -n2 "$SHOW" MASTER_ADDR
    assert_lines localhost localhost
    assert_healthy
}

@test "no two live steps share a port, even before their programs bind it" {
    # Programs get 12 of these 16 ports, so six steps at once need every one.
    cluster plugin-args ports=24000-24015
    write_script trial <<'EOF'
#!/bin/sh
printf '%s\n' "$MASTER_PORT" "$JAX_COORDINATOR_PORT"
touch "trial.$1"
until [ "$(find . -name 'trial.*' | wc -l)" = 6 ]; do sleep 0.1; done
EOF
    launch salloc --ddp=on -N1 -n6 sh -c 'for i in 1 2 3 4 5 6; do srun -n1 --overlap ./trial $i & done; wait'
    assert_lines {24000..24011}
    launch srun --ddp=on -n2 "$MEET"
    assert_lines 'world of 2'
}

@test "with every program port taken, the step ends and names the node and the range" {
    cluster plugin-args ports=24000-24015
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" srun -w n1 python3 -uc 'import socket, time
held = [socket.create_server(("", port)) for port in range(24000, 24012)]
print("held")
time.sleep(100)'
    wait_for 60 grep -q held "$BATS_TEST_TMPDIR/log"
    launch srun --ddp=on -N2 -w n1,n2 echo ran
    assert_status 75
    assert_count "$stderr" '^ddp: error: n1 has no free port in the range 24000-24015' 1
    [[ -z $output ]]
}

#!/usr/bin/env bats
# no-harm.bats - steps that are healthy without the flag stay so with it, on awkward nodes too.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load faults
load steps

setup_file() {
    start_fault_cluster --nodes 3 --conf Prolog=/run/prolog
    cluster root login sh -c 'printf "#!/bin/sh\n[ ! -e /tmp/prolog ] || sleep \$(cat /tmp/prolog)\n" >/run/prolog
        chmod 755 /run/prolog'
    cluster root n1 ip link add ib0 type veth peer name ib0 netns "$(<"$CLUSTER_HOME/../hosts/n2/pid")"
}

teardown_file() { stop_cluster; }

teardown() {
    local node
    for node in n1 n2; do
        cluster root "$node" sh -c 'mount -o remount,bind,rw /tmp; rm -f /tmp/prolog; ip address flush ib0'
    done
    reset_step_cluster
}

has_no_slurmstepd() {
    ! cluster root login pgrep slurmstepd >/dev/null
}

# Slurm itself said nothing, and has nothing of the step left.
assert_undisturbed() {
    refute_matches "$output"$'\n'"${stderr-}" 'slurmstepd|srun: error|mpi/pmix' && wait_for 10 has_no_slurmstepd
}

join_by_second_network() {
    local number
    for number in 1 2; do
        cluster root "n$number" sh -c "ip address add 192.168.77.$number/24 dev ib0 && ip link set ib0 up"
    done
    cluster fault cut n1 n2
}

@test "a job that a rank submits has none of our variables, nor our flags" {
    write_script job <<'EOF'
#!/bin/sh
srun sh -c '[ $SLURM_PROCID != 0 ] || sbatch -N2 --parsable -o child.out --wrap "env; srun env" >child.id'
EOF
    local flags variables
    for flags in '' '--ddp=on --ddp-check=off'; do
        # shellcheck disable=SC2086 # Several words, or none.
        run_batch $flags -N2 --export=ALL,OMP_NUM_THREADS=3 job
        assert_status 0
        wait_for 60 job_has_ended "$(<"$CLUSTER_HOME/child.id")"
        output=$(cut -d= -f1 "$CLUSTER_HOME/child.out" | sort)
        assert_count "$output" '^OMP_NUM_THREADS$' 3
        assert_equal "$output" "${variables:=$output}"
    done
}

@test "a batch script that submits its next round passes the flag on" {
    write_script job <<'EOF'
#!/bin/sh
sbatch -N2 --parsable -o child.out --wrap "srun printenv RANK" >child.id
EOF
    run_batch --ddp=on -N1 job
    assert_status 0
    wait_for 60 job_has_ended "$(<"$CLUSTER_HOME/child.id")"
    assert_equal "$(grep -v ^ddp: "$CLUSTER_HOME/child.out" | sort | xargs)" '0 1'
}

@test "a step runs where /tmp is read-only" {
    cluster root n2 mount -o remount,bind,ro /tmp
    launch srun --ddp=on --ddp-report=report.json -w n1,n2 "$SHOW" RANK SLURM_PMIX_TMPDIR
    assert_lines '0 -' '1 -'
    assert_healthy
    assert_report .bootstrap "$USUAL_ROUTE"
    cluster plugin-args default=on
    launch srun -N1 -n2 -w n2 echo ran
    assert_lines ran ran
    assert_undisturbed
}

@test "a MASTER_PORT that the previous step left in TIME_WAIT is kept" {
    write_script serve <<'EOF'
#!/usr/bin/python3
import os, socket
port = int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    server = socket.create_server(("", port))
    client = socket.create_connection(("localhost", port))
    server.accept()[0].close()
    client.recv(1)
    print(port)
EOF
    run_batch --ddp=on --ddp-check=off -N2 --export=ALL,MASTER_PORT=29500 --wrap 'for i in 1 2 3; do srun ./serve; done'
    assert_lines 29500 29500 29500
    assert_equal "$(remarks "$stderr")" ''
    assert_contains "$(cluster root n1 ss -Htn state time-wait)" :29500
}

@test "a slow prolog, on rank 0's node or another, draws nothing from PMIx" {
    for node in n1 n2; do
        cluster root "$node" sh -c 'echo 9 >/tmp/prolog'
        launch srun --ddp=on -w n1,n2 echo ran
        assert_lines ran ran
        assert_healthy
        assert_undisturbed
        cluster root "$node" rm /tmp/prolog
    done
}

# signal_pmix_client SIGNAL RANK - once it is connected, while the other rank is late.
signal_pmix_client() {
    rm -f "$CLUSTER_HOME/go"
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" env "LATE_RANKS=,$((1 - $2))," "LATE_UNTIL=$CLUSTER_HOME/go" \
        srun --ddp=on -w n1,n2 sh -c 'sleep 2; echo ran'
    wait_for 60 pmix_client_is_connected "n$(($2 + 1))"
    signal_process "$1" ddp-pmix "$2"
    let_late_tasks_come
    await_spawned
}

pmix_client_is_connected() {
    cluster root "$1" ss -Htnpi dst 127.0.0.1 | grep -A1 ddp-pmix | grep -q bytes_received
}

@test "a PMIx client that stalls or dies does not end the step" {
    require_pmix
    for fault in 'STOP 0' 'KILL 0' 'KILL 1'; do
        # shellcheck disable=SC2086 # Two words.
        signal_pmix_client $fault
        assert_status 0
        assert_count "$output" '^ran$' 2
        assert_undisturbed
    done
}

@test "nodes that only a second network joins meet at the user's MASTER_ADDR" {
    join_by_second_network
    launch MASTER_ADDR=192.168.77.1 srun --ddp=on -w n1,n2 "$MEET"
    assert_lines 'world of 2'
    assert_healthy
    assert_undisturbed
    launch MASTER_ADDR=192.168.77.1 salloc -N3 srun --ddp=on -N2 -w n1,n2 "$MEET"
    assert_lines 'world of 2'
    assert_healthy
}

@test "nodes that only a second network joins meet on the site's interface=" {
    join_by_second_network
    cluster plugin-args interface=ib0
    local program=(sh -c "$SHOW MASTER_ADDR GLOO_SOCKET_IFNAME; exec $MEET")
    launch srun --ddp=on -w n1,n2 "${program[@]}"
    assert_lines '192.168.77.1 ib0' '192.168.77.1 ib0' 'world of 2'
    assert_healthy
    assert_undisturbed
    launch salloc -N3 srun --ddp=on -N2 -w n1,n2 "${program[@]}"
    assert_lines '192.168.77.1 ib0' '192.168.77.1 ib0' 'world of 2'
    assert_healthy
}

#!/usr/bin/env bats
# Causes that all nodes share: they are named, and no node is excluded for them.

# shellcheck disable=SC2154 # bats's "run" sets stderr.

load helpers
load faults

setup_file() { start_fault_cluster --nodes 4 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

GPUS=(--gres=gpu:2 --ntasks-per-node=2)

assert_no_exclusion() {
    assert_report '[.findings[] | select(.severity == "error") | .exclude[]]' '[]'
}

@test "a library path that --export=NONE drops is named, and the job is not requeued" {
    ! ldconfig -p | grep -q 'libcuda\.so\.1 ' || skip "this machine has a CUDA driver"
    write_script job.sh <<'SCRIPT'
#!/bin/sh
#SBATCH --requeue
export LD_LIBRARY_PATH=/mnt/sim
srun --export=NONE --ddp=on --ddp-on-fail=requeue /bin/echo ran
SCRIPT
    run_batch -N3 --gres=gpu:1 job.sh
    assert_status 75
    assert_matches "$stderr" '^ddp: error: 3 GPUs on .*libcuda\.so\.1'
    assert_matches "$stderr" 'none is excluded.*LD_LIBRARY_PATH.*--export=NONE'
    refute_matches "$stderr" '--exclude|  requeuing job'
}

@test "a stack limit under which no thread starts is named" {
    step_command -N3 "${GPUS[@]}"
    run on_cluster bash -c 'ulimit -Ss 68719476736 || exit 99; exec "$@"' - "${STEP[@]}"
    ((status != 99)) || skip "the hard limit on the stack is too low"
    assert_status 0
    assert_matches "$output" '^ddp: warning: n\[1-3\]: .*ulimit -s 68719476736'
    assert_no_exclusion
}

@test "a driver, a context or an NCCL that fails on every node excludes none" {
    for fault in hang_init no_open crash_nccl_init; do
        step "DDP_SIM_FAULTS=$fault" -N3 "${GPUS[@]}" --ddp-timeout=gpu:3
        assert_status 75
        assert_no_exclusion
    done
    assert_clean
}

@test "a probe that is killed during the trials of a shared failure costs no other node" {
    spawn_step 'DDP_SIM_FAULTS=nccl_init_error@*:1' -N3 "${GPUS[@]}"
    wait_for 60 trace_has '^n3 0 comm_init .* size=2'
    signal_process KILL ddp-gpu-probe 4
    await_spawned
    assert_status 75
    assert_report '[.findings[] | select(.severity == "error") | .exclude[]] - ["n3"]' '[]'
    assert_clean
}

@test "on one node, only the hardware's own evidence excludes" {
    step DDP_SIM_FAULTS=crash_kernel -N1 "${GPUS[@]}"
    assert_refused n1
    assert_no_exclusion
    step DDP_SIM_FAULTS=flip_kernel -N1 "${GPUS[@]}"
    assert_blames n1
}

@test "a firewall that every node has does not exclude rank 0's" {
    for ports in 25000-28299 25000-29399; do
        for node in n1 n2 n3; do
            cluster fault firewall "$node" "$ports"
        done
        step -N3
        assert_refused 'cannot reach rank 0 on n1'
        assert_no_exclusion
        cluster fault heal
    done
    assert_clean
}

@test "an NCCL that is slow to start on every node passes" {
    step DDP_SIM_FAULTS=slow_nccl_init=18 -N2 --gres=gpu:1
    assert_status 0
    assert_report '.checks[] | select(.name == "nccl") | .status | test("pass|warn")' true
}

# bats test_tags=long
@test "nodes on which NCCL is slow to start have until the timeout, be they few or most" {
    local slow=slow_nccl_init=20
    for faults in "$slow@n2,$slow@n3" "$slow@n2"; do
        step "DDP_SIM_FAULTS=$faults" -N3 --gres=gpu:1
        assert_status 0
        assert_report '[.verdict, .findings]' '["pass",[]]'
    done
}

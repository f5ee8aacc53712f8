#!/usr/bin/env bats
# scripts.bats - what a script does after the check cannot be known, so it is never refused for that.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 3 --gpus 1
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

STEP=(srun -w 'n1,n2' --gres=gpu:1)
ON=(--ddp=on --ddp-report=report.json)
WRONG=NCCL_SOCKET_IFNAME=ib0

# runs_as_without EXPECTED VARIABLE CMD... - prints that on both nodes, without our flag and with it.
runs_as_without() {
    launch "$STAND_INS" "$2" "${STEP[@]}" "${@:3}"
    assert_lines "$1" "$1" || return
    launch "$STAND_INS" "$2" "${STEP[@]}" "${ON[@]}" "${@:3}"
    assert_lines "$1" "$1"
}

@test "the check has the variables that env gives the program" {
    runs_as_without eth0 "$WRONG" env NCCL_SOCKET_IFNAME=eth0 printenv NCCL_SOCKET_IFNAME
    assert_healthy
    assert_contains "$stderr" 'NCCL all-reduce verified'
    launch "$STAND_INS" "$WRONG" "${STEP[@]}" "${ON[@]}" env -u NCCL_SOCKET_IFNAME true
    assert_healthy
    launch "${STEP[@]}" "${ON[@]}" env "$STAND_INS" true
    assert_healthy
    launch "$STAND_INS" "${STEP[@]}" "${ON[@]}" env "$WRONG" true
    assert_status 78
}

@test "a command that may mend an interface in a way that cannot be read runs too" {
    local mend=NCCL_SOCKET_IFNAME=eth0 show=(printenv NCCL_SOCKET_IFNAME)
    runs_as_without eth0 "$WRONG" timeout 100 env "$mend" "${show[@]}"
    runs_as_without eth0 "$WRONG" env -i "$mend" "${show[@]}"
    runs_as_without eth0 "$WRONG" env -S "$mend ${show[*]}"
    runs_as_without eth0 "$WRONG" perl -e '$ENV{NCCL_SOCKET_IFNAME} = "eth0"; exec @ARGV' "${show[@]}"
}

@test "a script that mends an interface runs, and NCCL is still checked" {
    printf '#!/bin/sh\nexport NCCL_SOCKET_IFNAME=eth0\nprintenv NCCL_SOCKET_IFNAME\n' | write_script plain.sh
    runs_as_without eth0 "$WRONG" ./plain.sh
    assert_healthy
    printf '#!/bin/sh\neval "$(echo export NCCL_SOCKET_IFNAME=eth0)"\nprintenv NCCL_SOCKET_IFNAME\n' |
        write_script hidden.sh
    runs_as_without eth0 "$WRONG" ./hidden.sh
    assert_report '.checks[] | select(.name == "nccl").status' pass
}

@test "for a script, a failure of all nodes alike warns, and the step is not called ok" {
    local setting
    for setting in DDP_SIM_FAULTS=nccl_init_error LD_LIBRARY_PATH=; do
        runs_as_without ran "$setting" sh -c 'echo ran'
        assert_report '[.findings[].kind] | unique' '["fails_before_script"]'
        assert_matches "$stderr" '^ddp: partly checked: '
        launch "$STAND_INS" "$setting" "${STEP[@]}" "${ON[@]}" echo ran
        assert_status 75
    done
}

@test "a script is still stopped by a fault of one node, and by wrong data on all" {
    launch "$STAND_INS" DDP_SIM_FAULTS=nccl_init_error@n2 "${STEP[@]}" "${ON[@]}" sh -c 'echo ran'
    assert_status 75
    assert_report '[.findings[].exclude[]]' '["n2"]'
    # Three nodes, since two flips can cancel out in the sum.
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_nccl srun -N3 --gres=gpu:1 "${ON[@]}" sh -c 'echo ran'
    assert_status 75
    assert_contains "$stderr" 'do not trust results'
    refute_contains "$stderr" "check the job's NCCL_"
}

@test "a batch script whose text does not show its srun is neither warned of that nor refused" {
    local way
    echo 'srun printenv SLURMD_NODENAME' | write_script launch.inc
    echo 'import os; os.system("srun printenv SLURMD_NODENAME")' | write_script driver.py
    for way in 'python3 driver.py' '. ./launch.inc' '$LAUNCH printenv SLURMD_NODENAME'; do
        printf '#!/bin/sh\nexport %s\n%s\n' "$STAND_INS" "$way" | write_script job.sh
        run_batch -w n1,n2 --gres=gpu:1 --export=ALL,LAUNCH=srun job.sh
        assert_lines n1 n2
        run_batch -w n1,n2 --gres=gpu:1 --export=ALL,LAUNCH=srun --ddp=on job.sh
        assert_lines n1 n2
        refute_contains "$stderr" 'calls srun'
        assert_count "$stderr" '^ddp: ok: .*NCCL all-reduce verified' 1
    done
    assert_clean
}

@test "a batch script that starts no step is warned at its end, and never refused" {
    cluster plugin-args fatal=forgotten_srun
    run_batch -N2 "${ON[@]}" --wrap 'echo ran >&2'
    assert_status 0
    assert_contains "$stderr" $'ran\nddp: warning: the script never calls srun'
    assert_report '[.outcome.findings[].kind]' '["forgotten_srun"]'
}

# bats test_tags=long
@test "one that goes on is warned after half a minute" {
    run_batch -N2 --ddp=on --wrap 'until grep -q "never calls" "job-$SLURM_JOB_ID.err"; do sleep 1; done'
    assert_status 0
    assert_count "$stderr" '^ddp: warning: the script never calls srun' 1
}

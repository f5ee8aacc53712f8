#!/usr/bin/env bats
# The check comes last, after task prologs, and the program cannot tell that a starter ran.
#
# shellcheck disable=SC2016,SC2154 # The tasks' shells expand them; bats's "run" sets stderr.

load steps

setup_file() { start_cluster --nodes 2 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

setup() {
    PROLOG=--task-prolog=$CLUSTER_HOME/prolog
    STEP=(srun -Q --ddp=on --ddp-report=report.json "$PROLOG" -N2 --ntasks-per-node=2)
}

# prolog COMMAND - of the shell; Slurm reads what it prints.
prolog() {
    write_script prolog <<<$'#!/bin/sh\n'"$1"
}

@test "a task prolog can supply the libraries, and mend NCCL's interface" {
    require_stand_ins
    prolog "echo export $STAND_INS; echo export NCCL_SOCKET_IFNAME=eth0"
    launch NCCL_SOCKET_IFNAME=ib9 "${STEP[@]}" --gres=gpu:2 true
    assert_healthy
    assert_report '.checks[] | select(.name == "nccl") | .status' pass
}

@test "the GPUs that a task prolog chooses are the ones that are checked" {
    require_stand_ins
    prolog 'echo export CUDA_VISIBLE_DEVICES=$((SLURM_LOCALID + 2))'
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@n2:0 "${STEP[@]}" --gres=gpu:2 \
        sh -c 'echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES'
    assert_lines '0 0 2' '1 0 3' '2 0 2' '3 0 3'
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@n2:3 "${STEP[@]}" --gres=gpu:2 true
    assert_status 75
    assert_contains "$stderr" --exclude=n2
}

@test "a check is not reused when a prolog has since chosen another GPU" {
    require_stand_ins
    prolog '[ $SLURM_PROCID != 1 ] || echo export CUDA_VISIBLE_DEVICES=3'
    launch "$STAND_INS" DDP_SIM_FAULTS='flip_kernel@*:3' salloc -Q --ddp=on -N1 -n2 --gres=gpu:2 \
        sh -c "srun true && srun $PROLOG true"
    assert_count "$stderr" '^ddp: ok' 1
    assert_status 75
}

@test "a task prolog that fails keeps its status, and leaves nothing" {
    prolog 'exit 9'
    launch srun -Q "$PROLOG" -n2 true
    assert_contains "$stderr" status=9
    plain=$status
    launch srun -Q --ddp=on "$PROLOG" -n2 true
    assert_status "$plain"
    refute_contains "$stderr" ddp:
    assert_clean
}

@test "the program has the task's process, words, descriptors, signals and limits, and no child" {
    write_script look <<'EOF'
#!/usr/bin/perl
print "the task\n" if $$ == $ENV{SLURM_TASK_PID};
print "children: ", wait(), "\n", map("word: $_\n", $0, @ARGV), map({ s/.*\///r . "\n" } glob "/proc/self/fd/*");
@ARGV = ("/proc/self/status", "/proc/self/limits");
print grep /^(Sig[BICP]|ShdPnd|Name|Umask|NoNewPrivs|Max)/, <>;
EOF
    local step=(-Q -N1 -n2 --label --gres=gpu:2 ./look '' 'two words' --ddp=off)
    launch "$STAND_INS" srun "${step[@]}"
    plain=$(sort -s -k1,1 <<<"$output")
    assert_count "$plain" 'the task$' 2
    launch "$STAND_INS" srun --ddp=on "${step[@]}"
    assert_equal "$(sort -s -k1,1 <<<"$output")" "$plain"
}

@test "a program is found as Slurm finds it, and fails with Slurm's status and reason" {
    mkdir -p "$CLUSTER_HOME/bin"
    write_script bin/named <<<$'#!/bin/sh\necho $0'
    write_script orphan <<<'#!/no/such/shell'
    write_script formless <<<'echo ran'
    prolog 'echo export PATH=$PWD/bin:$PATH'
    for command in named bin/named ./bin/named nothing /etc/passwd ./orphan ./formless ./bin; do
        launch srun -Q "$PROLOG" -w n1 "$command"
        plain="$status $output $(grep -oP 'execve\(\).*: \K.*' <<<"$stderr" || true)"
        assert_matches "$plain" '^0 .*bin/named $|^(2|8|13)  [A-Z]'
        launch srun -Q --ddp=on --ddp-watch=off "$PROLOG" -w n1 "$command"
        assert_equal "$status $output $(grep -oP '^ddp: error: cannot run .*: \K.*' <<<"$stderr" || true)" "$plain"
    done
}

@test "--multi-prog and --bcast to a folder are checked too" {
    printf '0-3 printenv RANK' >"$CLUSTER_HOME/tasks.conf"
    launch srun -Q --ddp=on -N2 --ntasks-per-node=2 --multi-prog tasks.conf
    assert_lines 0 1 2 3
    assert_healthy
    launch srun -Q --ddp=on -N2 --bcast=/tmp/ printenv RANK
    assert_lines 0 1
    assert_healthy
}

#!/usr/bin/env bats
# coverage.bats - "ok" means checked: every GPU and link, or a warning that says what was left out.
#
# shellcheck disable=SC2154,SC2016 # "run" sets stderr; the scripts expand their own variables.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 4 --gpus 4
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# checked FAULTS SRUN_ARG... - a step on the stand-ins that prints "ran".
checked() {
    launch "$STAND_INS" "DDP_SIM_FAULTS=$1" srun -Q --ddp=on --ddp-report=report.json "${@:2}" echo ran
}

# job SBATCH_ARG... <<'EOF' - runs the lines as a job on the stand-ins.
job() {
    { echo '#!/bin/bash' && echo "export $STAND_INS DDP_SIM_TRACE=$CLUSTER_HOME/trace" && cat; } | write_script job
    rm -f "$CLUSTER_HOME/trace"
    run_batch --ddp=on "$@" job
}

# assert_excludes NODES - a fault ended the step, and these nodes alone are to blame.
assert_excludes() {
    assert_status 75
    assert_report '[.findings[] | select(.severity == "error") | .exclude[]] | unique | join(" ")' "$1"
}

# assert_partly_checked REGEX - the step ran, with that warning and a cure in place of "ok".
assert_partly_checked() {
    assert_status 0
    assert_count "$stderr" "^ddp: warning: $1" 1
    assert_count "$stderr" '^ddp: partly checked: ' 1
    refute_matches "$stderr" '^ddp: ok'
    assert_report '[.verdict, all(.findings[]; .cure != null)]' '["warn",true]'
}

# hold_helpers_ports NODE - narrows the site's range, and takes the helpers' part of it there.
hold_helpers_ports() {
    cluster plugin-args ports=24000-24015
    "$CLUSTER_COMMAND" user "$CLUSTER" "$1" python3 -uc 'import socket, time
held = [socket.create_server(("", port)) for port in range(24012, 24016)]
print("held")
time.sleep(100)' </dev/null >"$BATS_TEST_TMPDIR/$1.log" 2>&1 3>&- &
    wait_for 60 grep -q held "$BATS_TEST_TMPDIR/$1.log"
}

@test "where Slurm gives the tasks no list of GPUs, the whole grant is checked" {
    checked flip_kernel@n2:1 -N2 --ntasks-per-node=4 --gpus-per-node=4 --gpu-bind=none
    assert_excludes n2
    assert_report '[.findings[].gpus[]]' '["n2:0000:2a:00.0"]'
}

@test "a GPU that falls to no rank is checked, since the program sees it" {
    checked flip_kernel@n1:3 -N1 -n3 -c2 --gres=gpu:4
    assert_excludes n1
}

@test "a GPU that cannot be checked is named, and the other nodes' GPUs are checked all the same" {
    checked exclusive@n2:1 -N2 --ntasks-per-node=2 --gres=gpu:2
    assert_partly_checked 'GPU 0000:2a:00.0 on n2 is not checked: in exclusive mode'
    assert_report '.findings[] | select(.kind == "gpus_unchecked") | .gpus' '["n2:0000:2a:00.0"]'
    checked exclusive@n2:1,flip_peer@n1:0 -N2 --ntasks-per-node=2 --gres=gpu:2
    assert_excludes n1
}

@test "the cure for GPUs that are shared on purpose gives an ok" {
    checked mps -N1 --gres=gpu:1
    assert_partly_checked 'GPU .* is not checked: shared through MPS'
    assert_contains "$stderr" 'srun with --ddp-check=host'
    checked mps -N1 --gres=gpu:1 --ddp-check=host
    assert_healthy
}

@test "levels that the step has no use for are no gap" {
    checked no_peer -N1 -n2 --gres=gpu:2
    assert_healthy
    checked '' -N2 --gres=gpu:1
    assert_healthy
}

@test "a step whose GPUs were not all checked leaves nothing to reuse" {
    job -N2 --ntasks-per-node=2 --gres=gpu:2 <<'SCRIPT'
DDP_SIM_FAULTS=busy=255.9@n2:1 srun true
DDP_SIM_FAULTS=flip_kernel@n1:0 srun true
SCRIPT
    assert_status 75
    assert_count "$stderr" '^ddp: warning: .*n2' 1
    assert_count "$stderr" '^ddp: partly checked: .*too little free memory' 1
    assert_matches "$stderr" '^ddp: error: GPU .* on n1: .*wrong result'
}

@test "a check is not reused for other GPUs of the same grant" {
    job -N1 -n2 -c2 --gres=gpu:4 <<'SCRIPT'
export DDP_SIM_FAULTS=flip_kernel@*:3
srun --gpu-bind=map_gpu:0,1 true && srun --gpu-bind=map_gpu:0,1 true && srun --gpu-bind=map_gpu:2,3 true
SCRIPT
    assert_status 75
    assert_count "$stderr" '^ddp: ok: .*reused' 1
}

@test "a step on each node, as Ray starts them, has its GPUs checked once for the job" {
    job -N2 --gres=gpu:4 -w 'n[1-2]' <<'SCRIPT'
srun -N1 -n1 hostname && [[ ! -e trace ]] || exit
for round in 1 2; do
    for node in n1 n2; do srun -N1 -n1 -w $node python3 -c pass & done
    wait
done
SCRIPT
    assert_healthy 4
    assert_count "$stderr" '^ddp: ok: 1 task on 1 node, 4 GPUs .*verified' 2
    assert_count "$stderr" '^ddp: ok: .*reused' 2
}

@test "a step that is attached from outside the job reuses nothing" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" salloc -Q -N3 -w 'n[1-3]' \
        srun --ddp=on sh -c 'echo job $SLURM_JOB_ID; sleep 100'
    wait_for 60 grep -q '^job' "$BATS_TEST_TMPDIR/log"
    job=$(sed -n 's/^job //p;T;q' "$BATS_TEST_TMPDIR/log")
    launch SLURM_JOB_ID="$job" srun --overlap --ddp=on -N3 true
    assert_healthy
    refute_contains "$stderr" reused
    cluster fault cut n2 n3
    launch srun --jobid="$job" --overlap --ddp=on --ddp-timeout=link:2 -N3 true
    assert_status 75
    assert_matches "$stderr" '^ddp: error: the link between n2 and n3'
}

@test "a node without a free port gets a warning, and the links of the others are tested" {
    hold_helpers_ports n2
    checked '' -N4
    assert_partly_checked 'the links of n2 are not checked: no free port'
    cluster fault cut n3 n4
    checked '' -N4 --ddp-timeout=link:2
    assert_status 75
    assert_report '[.findings[] | [.kind, .nodes]] | sort' '[["link_unreachable",["n3","n4"]],["links_unchecked",["n2"]]]'
}

@test "the same holds for rank 0's node" {
    require_pmix
    hold_helpers_ports n1
    checked '' -N4
    assert_partly_checked 'the links of n1 are not checked'
}

@test "faults that show at different levels are all named in one run" {
    checked flip_kernel@n1:0,flip_peer@n2:1,flip_nccl@n4:0 -N4 --ntasks-per-node=2 --gres=gpu:2
    assert_excludes 'n1 n2 n4'
    assert_report '[.checks[].status]' '["pass","pass","fail","fail","fail"]'

    cluster fault corrupt n2
    checked flip_kernel@n3:0 -N4 --gres=gpu:1
    assert_excludes 'n2 n3'
    assert_report '.checks[4] | [.status, .reason]' '["skipped","it ran without n[2-3]"]'
}

@test "a node that cannot reach the master port, or whose driver hangs, hides no bad GPU elsewhere" {
    cluster fault firewall n2 25000-28299
    checked flip_kernel@n3:0 -N4 --gres=gpu:1 --ddp-timeout=link:2
    assert_excludes 'n2 n3'
    cluster fault heal
    checked hang_init@n2,flip_kernel@n3:0 -N3 --gres=gpu:1 --ddp-timeout=gpu:8
    assert_excludes 'n2 n3'
}

@test "a node that loses large packets does not hide one that corrupts them" {
    cluster fault drop-large n2
    cluster fault corrupt n3
    checked '' -N4 --ddp-timeout=link:2
    assert_excludes 'n2 n3'
    checked '' -N3 --ddp-timeout=link:2
    assert_excludes n2
    assert_matches "$stderr" '^ddp: error: n2 loses large packets'
    assert_matches "$stderr" '^ddp: error: .*n1 and n3 corrupts data'
}

#!/usr/bin/env bats
# policy.bats - ignore=, fatal=, timeouts by phase, settings that do not fit, and default=on's silence.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

setup_file() { start_cluster --nodes 2 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# Two tasks on one node and one on the other, which is the warning unequal_nodes.
UNEQUAL=(-N2 -n3 "$SHOW" RANK)

# The flag that the latest step's message gives.
offered_timeout() {
    grep -Eo -- '--(ddp-)?timeout=[^ ]+' <<<"$stderr"
}

@test "an ignored warning is only in the report, whether a flag, a variable or the site names it" {
    launch srun --ddp=on --ddp-ignore=few_cpus,unequal_nodes --ddp-report=report.json "${UNEQUAL[@]}"
    assert_healthy
    assert_report '[.verdict, any(.findings[]; .kind == "unequal_nodes")]' '["warn",true]'
    launch SLURM_DDP_IGNORE=unequal_nodes srun --ddp=on "${UNEQUAL[@]}"
    assert_healthy
    cluster plugin-args ignore=unequal_nodes
    launch srun --ddp=on "${UNEQUAL[@]}"
    assert_healthy
    launch srun --ddp=on --ddp-ignore=none "${UNEQUAL[@]}"
    assert_matches "$stderr" '^ddp: warning: .*ranks'
}

@test "ignoring every warning of a partly checked step does not make it ok" {
    require_stand_ins
    local step=("$STAND_INS" DDP_SIM_FAULTS=no_image srun --ddp=on --gres=gpu:1) kinds
    launch "${step[@]}" --ddp-report=report.json true
    kinds=$(jq -r '[.findings[].kind] | join(",")' "$CLUSTER_HOME/report.json")
    launch "${step[@]}" "--ddp-ignore=$kinds" true
    assert_status 0
    assert_count "$stderr" '^ddp:' 1
    assert_matches "$stderr" '^ddp: partly checked: '
}

@test "an unknown kind, or an error, is refused before anything is allocated" {
    launch sbatch --ddp=on --ddp-ignore=few_cpus,few_gpus --wrap true
    assert_status 78
    assert_contains "$stderr" 'few_gpus is not a kind of warning'
    launch SLURM_DDP_IGNORE=gpu_lost srun --ddp=on true
    assert_status 78
    assert_contains "$stderr" 'gpu_lost is an error'
    launch ddp-run --ignore=few_gpus true
    assert_status 78
    assert_contains "$stderr" 'few_gpus is not a kind of warning'
}

@test "fatal= makes a warning an error, which no user can ignore" {
    require_stand_ins
    cluster plugin-args fatal=unequal_nodes,gpu_ecc_errors
    launch srun --ddp=on --ddp-ignore=unequal_nodes "${UNEQUAL[@]}"
    assert_status 78
    assert_equal "$output" ''
    launch "$STAND_INS" DDP_SIM_FAULTS=ecc@n2:0 srun --ddp=on --ddp-ignore=gpu_ecc_errors \
        --ddp-report=report.json -N2 --gres=gpu:1 true
    assert_status 75
    assert_contains "$stderr" 'run again with --exclude=n2,'
    assert_report '[.verdict, (.findings[] | select(.kind == "gpu_ecc_errors") | .severity)]' '["fail","error"]'
}

@test "a list that the site gives twice adds up" {
    require_stand_ins
    cluster plugin-args 'fatal=unequal_nodes fatal=gpu_ecc_errors'
    launch srun --ddp=on "${UNEQUAL[@]}"
    assert_status 78
    launch "$STAND_INS" DDP_SIM_FAULTS=ecc@n2:0 srun --ddp=on -N2 --gres=gpu:1 true
    assert_status 75
}

@test "a report's name takes Slurm's patterns, as the name of the output does" {
    local name='%A_%a.%j.%J.%s.%N.%n.%t.%u.%x.%5j.%%' files
    mkdir -m 777 "$CLUSTER_HOME/named"
    write_script job.sh <<END
#!/bin/sh
srun -n1 --ddp=on --ddp-report='named/$name.json' --output='named/$name.out' true
END
    run_batch -J 'a b' --array=7 job.sh
    assert_status 0
    files=("$CLUSTER_HOME"/named/*)
    assert_equal "${files[*]}" "${files[1]%.out}.json ${files[1]}"
    assert_contains "${files[0]}" "/${JOB_ID}_7."
}

@test "ddp-run has --ignore and --fatal" {
    require_stand_ins
    local ranks=(env "$STAND_INS" DDP_SIM_FAULTS=ecc ddp-run)
    run --separate-stderr on_host n1 "${ranks[@]}" --ignore=gpu_ecc_errors true
    assert_healthy
    run --separate-stderr on_host n1 "${ranks[@]}" --fatal=gpu_ecc_errors true
    assert_status 75
}

@test "ddp-run --env=none gives each process its GPU and no rank, in a checked step too" {
    require_stand_ins
    local trials=(ddp-run --env=none --bind=single "$SHOW" RANK LOCAL_RANK CUDA_VISIBLE_DEVICES)
    launch "$STAND_INS" srun --gres=gpu:2 -c2 "${trials[@]}"
    assert_lines '- - 0' '- - 1'
    launch "$STAND_INS" srun --ddp=on --gres=gpu:2 -c2 "${trials[@]}"
    assert_lines '- - 0' '- - 1'
}

@test "a kind of the site's that this version lacks is named, and the others still count" {
    cluster plugin-args fatal=from_a_later_version,unequal_nodes
    launch srun --ddp=on --ddp-report=report.json -N2 "$SHOW" RANK
    assert_lines 0 1
    assert_report '.findings[0].kind' unknown_kind
    assert_matches "$stderr" '^ddp: warning: .*from_a_later_version is not a kind'
    launch srun --ddp=on "${UNEQUAL[@]}"
    assert_status 78
    run on_host n1 ddp-doctor
    assert_matches "$output" '^problem +settings .*from_a_later_version is not a kind'
}

@test "quotes in plugstack.conf are read" {
    cluster plugin-args "interface=\"eth0\" check='off'"
    launch srun --ddp=on -N2 "$SHOW" NCCL_SOCKET_IFNAME
    assert_healthy
    assert_count "$output" eth0 2
}

@test "an interface that the nodes lack is named by the step, which runs, and by ddp-doctor" {
    cluster plugin-args interface=ib0
    launch srun --ddp=on --ddp-report=report.json -N2 "$SHOW" RANK
    assert_lines 0 1
    assert_report '.findings[0].kind' interface_absent
    assert_count "$stderr" '^ddp: warning: .*interface=ib0 .* on n[12], .* eth0$' 2
    run on_host n1 ddp-doctor
    assert_matches "$output" 'interface=ib0.* eth0'
}

@test "a decimal comma is named by the step and by ddp-doctor" {
    cluster plugin-args min_busbw=0,5
    launch srun --ddp=on -N2 true
    assert_status 78
    assert_contains "$stderr" 'min_busbw=0,5 is not valid'
    run on_host n1 ddp-doctor
    assert_matches "$output" '^problem +settings +min_busbw=0,5 is not valid'
}

@test "the timeout that a message offers cures, and keeps the phases of the site and the job" {
    require_stand_ins
    cluster plugin-args timeout=arrival:700
    local step=("$STAND_INS" DDP_SIM_FAULTS=slow_init=3 SLURM_DDP_TIMEOUT=link:30 srun --ddp=on --gres=gpu:1)
    launch "${step[@]}" --ddp-timeout=gpu:1 true
    assert_status 75
    assert_equal "$(offered_timeout)" --ddp-timeout=arrival:700,link:30,gpu:180
    launch "${step[@]}" "$(offered_timeout)" true
    assert_healthy
}

@test "the timeout that a stalled all-reduce offers outlasts a stall, and is for links alone" {
    local step=(srun --ddp=on --ddp-check=full -N2)
    cluster fault stall n2 16000000
    launch "${step[@]}" --ddp-timeout=link:3 true
    assert_status 75
    assert_equal "$(offered_timeout)" --ddp-timeout=link:12
    spawn_on_cluster "$BATS_TEST_TMPDIR/log" "${step[@]}" "$(offered_timeout)" true
    sleep 5
    cluster fault heal
    await_spawned
    assert_status 0
    assert_matches "$output" '^ddp: ok: .*all-reduce verified'
}

@test "a longer wait for links leaves a slow driver its time" {
    require_stand_ins
    launch "$STAND_INS" DDP_SIM_FAULTS=slow_init=7 srun --ddp=on --ddp-timeout=link:6 --gres=gpu:1 true
    assert_healthy
}

@test "under default=on a step that did not ask hears nothing, unless a node is at fault" {
    cluster plugin-args 'default=on report=report.json'
    launch srun -o out.csv echo a,b
    assert_equal "$(cat "$CLUSTER_HOME/out.csv")" a,b
    launch srun "${UNEQUAL[@]}"
    assert_silent
    assert_report 'any(.findings[]; .kind == "unequal_nodes")' true
    run_batch -n4 --wrap 'make -j4 --version'
    assert_silent
    cluster plugin-args 'default=on report=/no/such/folder'
    launch srun true
    assert_silent
    require_stand_ins
    launch "$STAND_INS" DDP_SIM_FAULTS=ecc srun --gres=gpu:1 true
    assert_status 0
    assert_matches "$stderr" '^ddp: warning: .*ECC'
}

#!/usr/bin/env bats
# The report, odd text, secrets and size limits. Slurm logs all that it can.
#
# shellcheck disable=SC2154 # bats's "run" sets stderr.
# shellcheck disable=SC2016 # The odd text must not be expanded.

load trust

setup_file() { start_cluster --nodes 2 --gpus 2 --conf SlurmdDebug=debug5 --conf SlurmctldDebug=debug3; }
teardown_file() { stop_cluster; }
setup() { cd "$CLUSTER_HOME" || return; }
teardown() {
    uncover_all
    reset_cluster
}

ODD=$'a"b\\c\'$(touch expanded)`touch expanded`;%n\e[2J\xc2\x9b\xff\nddp: forged'
ODD_AS_TEXT='a"b\c'\''$(touch expanded)`touch expanded`;%n?[2J????ddp: forged'

# assert_stayed_text TEXT - that a step printed.
assert_stayed_text() {
    assert_contains "$1" "$ODD_AS_TEXT"
    refute_control_characters "$1"
    refute_matches "$1" '^ddp: forged'
    [[ ! -e expanded ]] || fail "a shell has read the text"
}

@test "the report is the user's, under their umask, and replaces the old one whole" {
    on_cluster sh -c 'mkdir reports && echo old >reports/r.json && ln reports/r.json old-inode'
    on_cluster sh -c 'umask 027 && srun -Q --ddp=on --ddp-report=reports/r.json -N2 true'
    assert_json reports/r.json .world_size 2
    assert_equal "$(stat -c '%u %a' reports/r.json)" "$(on_cluster id -u) 640"
    assert_equal "$(cat old-inode)" old
    assert_equal "$(ls -A reports)" r.json
}

@test "a report that the user may not write is a warning, even if the site names it" {
    mkdir closed
    echo kept >closed/r.json
    cluster plugin-args "report=$CLUSTER_HOME/closed/r.json"
    run --separate-stderr on_cluster srun -Q --ddp=on -N2 echo ran
    assert_status 0
    assert_count "$output" '^ran$' 2
    assert_count "$stderr" '^ddp: warning: the report could not be written .*: Permission denied' 1
    assert_equal "$(cat closed/*)" kept
}

@test "a full disk keeps the old report, and the job runs" {
    on_cluster mkdir full
    cluster root n1 mount -t tmpfs -o "size=4k,uid=$(on_cluster id -u)" tmpfs full
    on_host n1 sh -c 'echo old >full/r.json'
    run --separate-stderr on_cluster srun -Q --ddp=on --ddp-report=full/r.json -w n1 \
        sh -c 'ls -A full && cat full/r.json'
    cluster root n1 umount full
    assert_status 0
    assert_equal "$output" $'r.json\nold'
    assert_contains "$stderr" 'No space left on device'
}

@test "a link in the report's place is replaced, not followed" {
    on_cluster sh -c 'echo kept >precious && ln -s precious link.json'
    on_cluster srun -Q --ddp=on --ddp-report=link.json true
    assert_equal "$(cat precious)" kept
    assert_json link.json .world_size 1
}

@test "odd paths and values stay text" {
    local name=${ODD/\%/%%}
    run on_cluster srun -Q --ddp=on --ddp-report="$name" true
    assert_status 0
    assert_json "$ODD" .world_size 1
    run on_cluster srun -Q --ddp=on --ddp-report="missing/$name" true
    assert_status 0
    assert_stayed_text "$output"
    run on_cluster env SLURM_DDP_CHECK="$ODD" srun -Q --ddp=on true
    assert_status 78
    assert_stayed_text "$output"
}

@test "odd commands and variables stay text" {
    write_script "$ODD" <<'EOF'
#!/bin/sh
printf %s "$1" >argument.$RANK
EOF
    run on_cluster env MASTER_ADDR="$ODD" srun -Q --ddp=on --ddp-explain \
        --ddp-report=command.json -N2 "./$ODD" "$ODD"
    assert_status 0
    assert_equal "$(cat argument.1)" "$ODD"
    assert_stayed_text "$output"
    assert_contains "$(jq -r '.findings[].message' command.json)" "$ODD_AS_TEXT"
}

# The test cluster takes no such NodeName, so it is put into the helper's request.
@test "an odd node name stays text in messages, the log and the report" {
    printf 'node_name=%s\0' "$ODD" >odd-name
    replace_helper n1 <<'EOF'
EXTRA=odd-name exec $between edit "$real" "$@"
EOF
    run on_cluster env LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_kernel@n1 \
        srun -Q --ddp=on --ddp-explain --ddp-report=name.json -N2 --gres=gpu:1 true
    assert_status 75
    assert_stayed_text "$output"
    assert_json name.json '.findings[] | select(.severity == "error") | .nodes[]' "$ODD_AS_TEXT"
    assert_stayed_text "$(cluster log n1 | grep -a unverified)"
}

# The key and NCCL IDs travel as 64 and 256 hex digits.
SECRET='[0-9a-f]{64}'

keep_request() {
    cluster root n2 rm -f /tmp/request
    replace_helper n2 <<'EOF'
KEEP=/tmp/request exec $between edit "$real" "$@"
EOF
}

# refute_secrets FILE...
refute_secrets() {
    on_host n2 grep -qazE "^secret=$SECRET$" /tmp/request || fail "the key has another form" || return
    assert_equal "$(LC_ALL=C grep -aiE "$SECRET" "$@" 2>&1 | head -c 2000)" ''
}

@test "no secret is in logs, output, the report or the program's environment" {
    keep_request
    on_cluster mkdir passed
    on_cluster env LD_LIBRARY_PATH=/mnt/sim DDP_SIM_TRACE=trace-passed NCCL_DEBUG=TRACE SLURM_DDP_DEBUG=on \
        srun -vvvvv --ddp=on --ddp-explain --ddp-report=passed/report -N2 --gres=gpu:2 \
        --ntasks-per-node=2 sh -c 'env >passed/env.$RANK' &>passed/output
    assert_json passed/report '[.bootstrap, .checks[4].busbw_gbps > 0]' '["'"$USUAL_ROUTE"'",true]'
    assert_contains "$(cat trace-passed)" unique_id
    for host in login n1 n2; do
        cluster log "$host" >"passed/log.$host"
    done
    grep -q debug3: passed/log.n2
    refute_secrets passed/*
    refute_contains "$(cat passed/env.{0..3})" SLURM_DDP__
}

@test "no secret is in any process's arguments or environment during the check" {
    keep_request
    on_cluster mkdir live
    spawn_on_cluster live/output env LD_LIBRARY_PATH=/mnt/sim DDP_SIM_TRACE=trace-live \
        DDP_SIM_FAULTS=hang_collective@n2 srun --ddp=on -N2 --gres=gpu:1 true
    wait_for 120 grep -qs hang_collective trace-live
    cluster root login sh -c 'cat /proc/[0-9]*/cmdline >live/arguments
        cat /proc/[0-9]*/environ >live/environments; true'
    grep -q ddp-gpu-probe live/arguments
    grep -q hang_collective live/environments
    on_cluster scancel --user=tester
    await_spawned
    refute_secrets live/*
}

@test "no secret is in the message and report of a failed NCCL check" {
    keep_request
    on_cluster mkdir failed
    run on_cluster env LD_LIBRARY_PATH=/mnt/sim DDP_SIM_FAULTS=flip_nccl@n2 \
        srun --ddp=on --ddp-report=failed/report -N2 --gres=gpu:1 true
    assert_status 75
    assert_json failed/report '.checks[4].status' fail
    echo "$output" >failed/output
    cluster log n1 >failed/log
    refute_secrets failed/*
}

@test "a value may have 1023 bytes, and no more" {
    printf -v path '%0507d' 0
    path=${path//0/.\/}long.json
    on_cluster srun -Q --ddp=on --ddp-report="$path" true
    assert_json long.json .world_size 1
    run on_cluster srun -Q --ddp=on --ddp-report="${path}x" true
    assert_status 78
    assert_contains "$output" 'at most 1023 characters'
}

@test "a request above 8 MiB is refused" {
    replace_helper n1 <<'EOF'
printf 'argv=%0*d\0' "$PADDING" 0 >padding
EXTRA=padding exec $between edit "$real" "$@"
EOF
    on_cluster env PADDING=$((7 << 20)) srun -Q --ddp=on -w n1 true
    run on_cluster env PADDING=$((8 << 20)) srun -Q --ddp=on -w n1 true
    assert_status 78
    assert_contains "$output" 'too large'
}

@test "slurmstepd drops overlong values where it expects srun's" {
    printf -v long '%020000d' 0
    run on_cluster env SLURM_DDP__{SUPERVISOR,TOKEN,ADDED,KEPT,FACTS,OPTION{0..7}}="$long" SLURM_DDP__KEY=own \
        srun -Q -N1 sh -c 'env | grep -c SLURM_DDP__ || true'
    assert_status 0
    assert_count "$output" '^0$' 1
    assert_clean
}

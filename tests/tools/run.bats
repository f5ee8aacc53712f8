#!/usr/bin/env bats
# ddp-run on one machine without Slurm: ranks, GPUs, the check and mistakes.
# shellcheck disable=SC2016,SC2154 # Ranks expand their own variables, and "run" sets stderr.

load run_helpers

setup_file() {
    start_cluster --nodes 1 --shm-size 64m
    write_show
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

ddp_run() {
    run --separate-stderr on_host n1 ddp-run "$@"
}

# with_gpus [NAME=VALUE...] ddp-run ARG...
with_gpus() {
    run --separate-stderr on_host n1 "${SIM[@]}" "$@"
}

@test "eight GPUs get eight ranks with SLURM_LOCALID, and a warning about a small /dev/shm" {
    with_gpus ddp-run --report=all.json ./show RANK LOCAL_RANK SLURM_LOCALID WORLD_SIZE
    assert_status 0
    assert_equal "$(sort <<<"$output")" "$(for r in {0..7}; do echo "$r $r $r 8"; done)"
    assert_count "$stderr" '^ddp: ok: 8 ranks on 1 node, 8 GPUs .*NCCL all-reduce verified' 1
    assert_count "$stderr" '^ddp: warning: .*/dev/shm has only 6[34] MiB' 1
    refute_slurm_words "$stderr"
    assert_json "$CLUSTER_HOME/all.json" '[.verdict, .bootstrap, .world_size, .findings[0].kind]' \
        '["warn","direct",8,"shm_small"]'
    assert_json "$CLUSTER_HOME/all.json" '[.ranks[].gpu_pci] | unique | length' 8
}

@test "a report to /dev/stderr is appended there, even if that is a file" {
    on_host n1 sh -c 'ddp-run -n 1 --report=/dev/stderr sh -c "echo ran >&2" 2>log'
    assert_matches "$(<"$CLUSTER_HOME/log")" '^ddp: ok: '
    assert_matches "$(<"$CLUSTER_HOME/log")" '"verdict": "pass"'
    assert_equal "$(tail -n 1 "$CLUSTER_HOME/log")" ran
}

@test "no variable but SLURM_LOCALID speaks of Slurm" {
    run --separate-stderr on_host n1 env -u SLURM_CONF ddp-run -n 1 env
    assert_equal "$(grep -E '^(SLURM|DDP_STEP)' <<<"$output")" SLURM_LOCALID=0
    assert_matches "$output" '^MASTER_PORT=2[5-8][0-9]{3}$'
    assert_equal "$(grep -c . <<<"$stderr")" 1
}

@test "with more GPUs than ranks, entry LOCAL_RANK is each rank's own" {
    with_gpus CUDA_VISIBLE_DEVICES=5,3,1,0 ddp-run -n 2 \
        bash -c 'IFS=, read -ra list <<<"$CUDA_VISIBLE_DEVICES"
                 echo "$LOCAL_RANK ${list[LOCAL_RANK]} $DDP_GPU_PCI"'
    assert_sorted "$output" "0 5 0000:6a:00.0" "1 3 0000:4a:00.0"
    assert_contains "$stderr" "2 ranks on 1 node, 2 GPUs"
}

@test "a single rank on a machine with many GPUs is still a rank" {
    with_gpus ddp-run -n 1 ./show RANK WORLD_SIZE LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_equal "$output" "0 1 0 0"
}

@test "--bind=single shows each rank one GPU, and --bind=none hides none" {
    with_gpus ddp-run -n 2 --check=off --bind=single ./show RANK LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_sorted "$output" "0 0 0" "1 0 1"
    with_gpus ddp-run -n 2 --check=off --bind=none ./show LOCAL_RANK CUDA_VISIBLE_DEVICES
    assert_sorted "$output" "0 unset" "1 unset"
}

@test "more ranks than GPUs run, with advice in ddp-run's terms" {
    with_gpus DDP_SIM_GPUS=2 ddp-run -n 3 ./show LOCAL_RANK
    assert_sorted "$output" 0 1 2
    assert_contains "$stderr" "run with -n 2"
    refute_slurm_words "$stderr"
}

@test "with no GPU and no -n there is one rank, and it is said" {
    with_gpus CUDA_VISIBLE_DEVICES= ddp-run ./show RANK WORLD_SIZE CUDA_VISIBLE_DEVICES
    assert_status 0
    assert_equal "$output" "0 1 "
    assert_count "$stderr" '^ddp: no GPU found .*one rank; -n N' 1
}

@test "a GPU that computes wrongly stops the run, or only warns" {
    with_gpus DDP_SIM_FAULTS=flip_kernel@n1:1 ddp-run -n 2 echo ran
    assert_one_error 75 0000:2a:00.0
    refute_slurm_words "$stderr"
    with_gpus DDP_SIM_FAULTS=flip_kernel@n1:1 SLURM_DDP_ON_FAIL=warn ddp-run -n 2 ./show RANK
    assert_status 0
    assert_sorted "$output" 0 1
    assert_contains "$stderr" "because of --on-fail=warn"
}

@test "a driver that hangs or crashes while the GPUs are counted gets one message" {
    with_gpus DDP_SIM_FAULTS=hang_init ddp-run --timeout=1 echo ran
    assert_one_error 75 "did not start within 1 s"
    with_gpus DDP_SIM_FAULTS=crash_init ddp-run echo ran
    assert_one_error 75 "signal 11"
    assert_clean
}

@test "a flag wins over its variable" {
    with_gpus SLURM_DDP_CHECK=off ddp-run -n 1 true
    assert_contains "$stderr" "roll call only"
    with_gpus SLURM_DDP_CHECK=off ddp-run -n 1 --check=auto true
    assert_matches "$stderr" '^ddp: ok: .* verified'
}

@test "a missing program is reported before any GPU is touched" {
    run -127 --separate-stderr on_host n1 "${SIM[@]}" DDP_SIM_TRACE=trace ddp-run no-such-program
    assert_one_error 127 "cannot run no-such-program"
    [ ! -e "$CLUSTER_HOME/trace" ]
}

@test "a program that cannot be run gets one message" {
    echo 'print(1)' >"$CLUSTER_HOME/plain.py"
    ddp_run -n 2 ./plain.py
    assert_one_error 126 "ddp-run python ./plain.py"
    write_script stale <<<'#!/no/such/interpreter'
    run -127 --separate-stderr on_host n1 ddp-run -n 3 ./stale
    assert_count "$stderr" '^ddp: error: cannot run ./stale: .*interpreter' 1
}

@test "each mistake in the options gets one message" {
    local words part
    while IFS='|' read -r words part; do
        # shellcheck disable=SC2086 # The words are separate arguments.
        ddp_run $words </dev/null
        assert_one_error 78 "$part"
    done <<'EOF'
-n 0 true|-n 0 is not valid: write a number from 1
-n two true|-n two is not valid
-n|-n needs a value
-n 2|no program
--check=some true|write auto, off, host or full
--ddp-check=off true|--ddp-check=off is not an option
--ports=80-90 true|FIRST-LAST
--on-fail=requeue true|only a Slurm job
--nodes=2 true|--master is missing
--nodes=2 --master=n1 true|--node-rank is missing
--master=n1 true|--nodes is missing
--nodes=2 --node-rank=2 --master=n1 true|write 0 to 1
--nodes=2 --node-rank=0 --master=n1:0 true|HOST:PORT
--nodes=2 --node-rank=0 --master=[::1 true|HOST:PORT
--nodes=2 --node-rank=0 --master=n1 true|need a shared key
--nodes=2 --node-rank=0 --master=n1 --key=0123456789abcdef true|cannot be an argument
--nodes=2 --node-rank=0 --master=n1 --key-file=absent true|cannot read the key file
--nodes=2 --node-rank=0 --master=n1 --key-file=/dev/null true|too short
--nodes=2 --node-rank=0 --master=n1 --key-file=/dev/zero true|too long
EOF
}

@test "flags after the program are the program's" {
    ddp_run -n 1 printf '%s\n' --help -n 0
    assert_equal "$output" $'--help\n-n\n0'
}

@test "a launcher is not started once per GPU" {
    write_script torchrun <<<$'#!/bin/sh\necho ran'
    ddp_run -n 2 ./torchrun --nproc-per-node=2 train.py
    assert_one_error 78 "leave torchrun out"
    refute_slurm_words "$stderr"
}

@test "two runs at once get different ports" {
    start_on n1 ddp-run -n 1 sh -c 'echo "port $MASTER_PORT"; sleep 600'
    wait_for 60 has_printed n1 '^port' 1
    local first
    first=$(cut -d' ' -f2 "$BATS_TEST_TMPDIR/n1.out")
    run --separate-stderr on_host n1 env MASTER_PORT="$first" ddp-run -n 1 ./show MASTER_PORT
    assert_matches "$output" '^[0-9]+$'
    [ "$output" != "$first" ]
    assert_contains "$stderr" "is not free"
}

@test "a moved installation finds its own helper" {
    cp -r "$DDP_PREFIX" "$CLUSTER_HOME/moved"
    chmod -x "$CLUSTER_HOME"/moved/libexec/*/ddp-agent
    run --separate-stderr on_host n1 moved/bin/ddp-run -n 2 true
    assert_one_error 78 "moved/libexec/spank-ddp/ddp-agent"
}

@test "the man page has every option of --help" {
    local flag page=$DDP_PREFIX/share/man/man1/ddp-run.1
    ddp_run --help
    assert_status 0
    assert_contains "$output" --node-rank
    while read -r flag; do
        grep -qF -- "${flag//-/\\-}" "$page" || fail "$flag is not in $page"
    done < <(grep -oE -- '--[a-z][a-z-]+' <<<"$output")
}

#!/usr/bin/env bats
# PyTorch through env://, under torchrun and under submitit.
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 3 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "an env:// program trains to equal weights on six ranks, after one line of ours" {
    run --separate-stderr on_cluster env SLURM_DDP_REPORT=report.json \
        srun --ddp=on -N3 --ntasks-per-node=2 python train.py
    assert_status 0
    assert_world "$output" n1 n1 n2 n2 n3 n3
    refute_contains "$output" ddp:
    assert_only_ok "$stderr"
    assert_contains "${stderr%%$'\n'*}" "ddp: ok: 6 ranks on 3 nodes"
    assert_json "$CLUSTER_HOME/report.json" '[.verdict, .bootstrap, .world_size]' '["pass","pmix",6]'
    assert_clean
}

# bats test_tags=long
@test "so it does with #SBATCH --ddp=on and a plain srun" {
    run_gpu_batch -N3 --ntasks-per-node=2 --gpus-per-node=2 --ddp-report=job-%j.json pytorch.sbatch
    assert_status 0
    assert_world "$output" n1 n1 n2 n2 n3 n3
    assert_only_ok "$stderr"
    assert_json "$CLUSTER_HOME/job-$JOB_ID.json" '[.verdict, .bootstrap, .world_size]' '["pass","pmix",6]'
    assert_clean
}

@test "without --ddp the same program has no rank" {
    run on_cluster srun -n1 python train.py
    assert_status 1
    assert_contains "$output" "environment variable RANK expected, but not set"
}

# bats test_tags=long
@test "one task that holds two GPUs is told both cures, and a task for each is a world of two" {
    run with_gpus srun --ddp=on --gres=gpu:2 --cpus-per-task=2 python train.py
    assert_matches "$output" '^ddp: warning: the one task on n1 holds 2 GPUs'
    assert_matches "$output" '^ddp: .*--ntasks-per-node=2.*ddp-run'

    run --separate-stderr with_gpus srun --ddp=on --gres=gpu:2 --ntasks-per-node=2 python train.py
    assert_status 0
    assert_world "$output" n1 n1
    assert_only_ok "$stderr"
}

port_is_taken() {
    [[ -n $(cluster root "$1" ss -Hltn "sport = $2") ]]
}

# bats test_tags=long
@test "a MASTER_PORT that is taken is replaced, and the program trains" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/squatter" srun -w n1 python -c \
        'import signal, socket; held = socket.create_server(("", 29500)); signal.pause()'
    wait_for 60 port_is_taken n1 29500
    run --separate-stderr on_cluster env MASTER_PORT=29500 srun --ddp=on -w n1,n2 python train.py
    assert_status 0
    assert_world "$output" n1 n2
    assert_matches "$stderr" '^ddp: warning: MASTER_PORT=29500 is not free on n1'
}

@test "a firewalled node ends the step before Python starts" {
    mkdir "$CLUSTER_HOME/witness"
    echo 'print("Python started", flush=True)' >"$CLUSTER_HOME/witness/sitecustomize.py"
    run on_cluster env PYTHONPATH=witness srun -N2 python -c pass
    assert_count "$output" 'Python started' 2

    cluster fault firewall n2 25000-29399
    run on_cluster env PYTHONPATH=witness srun --ddp=on -w n2,n3 python train.py
    assert_status 75
    assert_matches "$output" '^ddp: error: .*n2'
    refute_contains "$output" 'Python started'
    assert_clean
}

# bats test_tags=long
@test "a script that forgot srun is told so while its program waits" {
    write_script forgetful.sbatch <<'END'
#!/bin/bash
#SBATCH --ddp=on --nodes=3
MASTER_ADDR=n1 MASTER_PORT=29500 RANK=0 WORLD_SIZE=3 python train.py
END
    job=$(on_cluster sbatch --parsable -o forgetful.out forgetful.sbatch)
    wait_for "$DDP_TIMEOUT" port_is_taken n1 29500
    wait_for "$DDP_TIMEOUT" grep -q 'put srun' "$CLUSTER_HOME/forgetful.out"
    output=$(<"$CLUSTER_HOME/forgetful.out")
    assert_matches "$output" '^ddp: warning: .*2 nodes will sit idle'
    assert_matches "$output" '^ddp: .*put srun in front'
    on_cluster scancel "$job"
}

@test "torchrun with no flags forms one world, with a rank for each GPU" {
    run_gpu_batch --gpus-per-node=2 torchrun.sbatch
    assert_status 0
    assert_world "$output" n1 n1 n2 n2
    assert_only_ok "$stderr"
    assert_clean
}

# bats test_tags=long
@test "torchrun inside a script does so with --ddp-env=torchrun" {
    write_script launch <<'END'
#!/bin/bash
torchrun --no-python printenv WORLD_SIZE
END
    run --separate-stderr on_cluster srun --ddp=on --ddp-env=torchrun -N2 ./launch
    assert_status 0
    assert_equal "$output" $'2\n2'
}

# bats test_tags=long
@test "torchrun with --standalone or --nnodes=1 keeps a world for each node" {
    for flag in --standalone --nnodes=1; do
        run --separate-stderr on_cluster srun --ddp=on -N2 \
            torchrun "$flag" --nproc-per-node=2 --no-python printenv WORLD_SIZE
        assert_status 0
        assert_equal "$output" $'2\n2\n2\n2'
    done
}

@test "a torchrun for each of four tasks is refused" {
    run with_gpus srun --ddp=on -N2 --ntasks-per-node=4 --gres=gpu:4 \
        torchrun --nproc-per-node=4 train.py
    assert_status 78
    assert_matches "$output" '^ddp: .*--ntasks-per-node=1'
    refute_contains "$output" weights
    assert_clean
}

@test "submitit still exports the ranks itself, after our check" {
    run --separate-stderr with_gpus python submit.py --nodes=2 --gpus-per-node=1
    assert_status 0
    assert_world "$output" n1 n2
    assert_only_ok "$(cat "$CLUSTER_HOME"/submitit-logs/*_log.err)"
    assert_clean
}

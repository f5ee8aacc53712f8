#!/usr/bin/env bats
# mistakes.bats - mistakes in a launch. Each test takes the cure from the message, and follows it.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load steps

# Only a launcher's name and flags matter here; tests/frameworks has the real ones.
setup_file() {
    require_stand_ins
    start_cluster --nodes 3 --gpus 4
    write_script torchrun <<EOF
#!/bin/sh
exec $SHOW PET_NODE_RANK PET_NNODES
EOF
    cp -p "$CLUSTER_HOME"/{torchrun,deepspeed}
    write_script train.py <<'EOF'
#!/usr/bin/env python3
num_workers = 2
EOF
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

step() {
    launch "$STAND_INS" srun --ddp=on --ddp-check=off "$@"
}

job() {
    run_batch --ddp=on --ddp-check=off --export="ALL,$STAND_INS" "$@"
}

# assert_finding KIND... - those of the latest report.
assert_finding() {
    assert_report '[.findings[].kind] | join(" ")' "$*"
}

# take_cure COMMAND - sets $cure to the Slurm flags in the message, which are said to be for COMMAND.
take_cure() {
    read -ra cure < <(grep -oP -- "(--[a-z-]+=\d+ )+(?=\(for $1)" <<<"$stderr") ||
        fail "no flag for $1 in: $stderr"
}

@test "the cure for each layout is a flag of srun, and cures it" {
    # The mistake's flags that stay, those that the cure replaces, and the program.
    while IFS='|' read -r -u 4 kind kept replaced program; do
        # shellcheck disable=SC2086 # Each is a list of words.
        step --ddp-report=report.json $kept $replaced $program
        assert_finding "$kind"
        take_cure srun
        # shellcheck disable=SC2086
        step $kept "${cure[@]}" $program
        assert_healthy
    done 4<<'EOF'
uneven_layout|-N2 --gres=gpu:2 -c2|-n4|./train.py
shared_gpus|-N1 --gres=gpu:2|-n4|./train.py
unequal_nodes|-N2|-n3|./train.py
one_task_many_gpus|--ddp-watch=off -N1 --gres=gpu:2 -c2||./train.py
few_cpus|-N1 --gres=gpu:4 --ntasks-per-node=2||./train.py
launcher_per_task|-N1 --gres=gpu:2|-n2|./torchrun t.py
EOF
}

@test "equal tasks on GPUs that were granted as 3 + 1 are cured by --gpus-per-node" {
    spawn_on_cluster "$BATS_TEST_TMPDIR/held" srun -w n1,n2 --gpus-per-node=1 sh -c 'touch held.$SLURM_NODEID; sleep 300'
    wait_for 60 test -e "$CLUSTER_HOME/held.1"
    step -w n1,n2 -N2 --gpus=4 --ntasks-per-node=2 -c2 ./train.py
    assert_status 78
    take_cure srun
    assert_equal "${cure[*]}" --gpus-per-node=2
    step -w n1,n2 -N2 "${cure[@]}" --ntasks-per-node=2 -c2 ./train.py
    assert_healthy
}

@test "in a job the flag is for sbatch, and cures it there" {
    job -N2 -n4 --gres=gpu:2 --wrap 'srun ./train.py'
    assert_status 78
    take_cure sbatch
    job -N2 "${cure[@]}" --gres=gpu:2 --wrap 'srun ./train.py'
    assert_healthy

    job -N1 --gres=gpu:2 --wrap ./train.py
    take_cure sbatch
    job -N1 "${cure[@]}" --gres=gpu:2 --wrap ./train.py
    assert_healthy
}

@test "staging steps in a job with GPUs get no warning" {
    job -N2 --ntasks-per-node=2 --gres=gpu:2 --wrap 'each="srun -n2 --ntasks-per-node=1"
        $each mkdir -p /tmp/data && $each tar cf /tmp/data/a.tar train.py &&
        $each sh -c "cd /tmp && cp data/a.tar b.tar && rm -r data b.tar"'
    assert_healthy 3
}

@test "a script whose only srun runs hostname is told to put srun in front of its program" {
    job -N3 --wrap $'srun hostname\npython3 train.py'
    assert_count "$stderr" '^ddp: warning: the script calls srun only for utilities.* 2 nodes will sit idle' 1
    assert_contains "$stderr" 'put srun in front'
    job -N3 --wrap $'srun hostname\nsrun python3 train.py'
    assert_healthy 2
}

@test "a WORLD_SIZE that is replaced is named, and its cure keeps it" {
    launch WORLD_SIZE=4 srun --ddp=on -N2 "$SHOW" WORLD_SIZE
    assert_lines 2 2
    assert_count "$stderr" '^ddp: warning: WORLD_SIZE=4 is replaced by 2' 1
    flag=$(grep -oP 'give srun \K--[a-z=-]+' <<<"$stderr")
    launch WORLD_SIZE=4 srun --ddp=on "$flag" -N2 "$SHOW" WORLD_SIZE
    assert_lines 4 4
    assert_healthy
}

@test "a bare torchrun is found behind cd, and in a script that a script calls" {
    step -N2 -c2 --gres=gpu:2 bash -c 'cd /tmp && ~/torchrun train.py'
    assert_lines '0 2' '1 2'
    write_script inner.sh <<<'./torchrun "$@" train.py'
    write_script outer.sh <<<$'#!/bin/sh\nbash inner.sh --nnodes "$SLURM_NNODES"'
    step -N2 -c2 --gres=gpu:2 ./outer.sh
    assert_lines '0 2' '1 2'
    assert_healthy
}

@test "a launcher that does not fit the step is warned of, and told what does" {
    for flags in '--nproc_per_node=4' '--nproc_per_node=2 --nnodes=3 --rdzv_backend=c10d --rdzv_endpoint=n1'; do
        read -ra words <<<"$flags"
        step -w n1,n2 -c2 --gres=gpu:2 ./torchrun "${words[@]}" train.py
        assert_status 0
        assert_count "$stderr" '^ddp: warning: torchrun is told' 1
        flag=$(grep -oP 'tell it \K--\S+' <<<"$stderr")
        step -w n1,n2 -c2 --gres=gpu:2 ./torchrun "${words[@]}" "$flag" train.py
        assert_healthy
    done
}

@test "a world on each node is warned of, unless --ddp-env=none says that it is meant" {
    step -N2 ./deepspeed train.py
    assert_count "$stderr" '^ddp: warning: deepspeed .* do not train together' 1
    flag=$(grep -oP 'give srun \K--[a-z=-]+' <<<"$stderr")
    step -N2 "$flag" ./deepspeed train.py
    assert_healthy
    step -N2 ddp-run "$MEET"
    assert_lines 'world of 2'
}

is_listening() {
    [[ -n $(cluster root "$1" ss -Hltn "sport = $2") ]]
}

@test "a rendezvous outside the step is refused only while nothing listens there" {
    outside=(./torchrun --nnodes=2 --rdzv-backend=c10d --rdzv-endpoint=n3:29555 train.py)
    step -w n1,n2 "${outside[@]}"
    assert_status 78
    assert_contains "$stderr" 'told --rdzv-endpoint=n3:29555, but n3 is not a node of this step'
    spawn_on_cluster "$BATS_TEST_TMPDIR/store" srun -w n3 python3 -c \
        'import signal, socket; held = socket.create_server(("", 29555)); signal.pause()'
    wait_for 60 is_listening n3 29555
    step -w n1,n2 "${outside[@]}"
    assert_healthy
}

@test "an NCCL_SOCKET_IFNAME that cannot work is refused before any level, with one that does" {
    for name in lo bond1 ^docker; do
        launch "$STAND_INS" "NCCL_SOCKET_IFNAME=$name" srun --ddp=on --ddp-report=report.json -N3 --gres=gpu:1 true
        assert_status 78
        assert_contains "$stderr" "error: NCCL_SOCKET_IFNAME=$name "
        refute_contains "$stderr" --exclude
        assert_finding nccl_interface
        assert_report '.checks[1:] | map(.status) | unique' '["skipped"]'
    done
    name=$(grep -oP 'set it to \K\w+' <<<"$stderr")
    launch "$STAND_INS" "NCCL_SOCKET_IFNAME=$name" srun --ddp=on -N3 --gres=gpu:1 true
    assert_healthy
    launch "$STAND_INS" NCCL_SOCKET_IFNAME=lo srun --ddp=on -N1 -n2 --gres=gpu:2 true
    assert_healthy
}

@test "a GLOO_SOCKET_IFNAME that no node has is named" {
    launch GLOO_SOCKET_IFNAME=bond1 srun --ddp=on -N2 ./train.py
    assert_status 0
    assert_count "$stderr" '^ddp: warning: GLOO_SOCKET_IFNAME=bond1 fits no interface on any node' 1
    name=$(grep -oP 'set it to \K\w+' <<<"$stderr")
    launch "GLOO_SOCKET_IFNAME=$name" srun --ddp=on -N2 ./train.py
    assert_healthy
}

@test "--ddp-env=none checks and binds, and sets no rank or master variable" {
    names=(RANK LOCAL_RANK WORLD_SIZE NODE_RANK MASTER_ADDR MASTER_PORT JAX_COORDINATOR_ADDRESS CUDA_VISIBLE_DEVICES)
    launch "$STAND_INS" srun --ddp=on --ddp-env=none --ddp-bind=single -N1 -n2 --gres=gpu:2 "$SHOW" "${names[@]}"
    assert_lines '- - - - - - - 0' '- - - - - - - 1'
    assert_matches "$stderr" '^ddp: ok: .*verified'
    run --separate-stderr on_host n1 env "$STAND_INS" ddp-run -n2 --env=none --bind=single "$SHOW" "${names[@]}"
    assert_lines '- - - - - - - 0' '- - - - - - - 1'
    step -N1 -c2 --gres=gpu:2 ddp-run --env=none --bind=single "$SHOW" RANK LOCAL_RANK WORLD_SIZE CUDA_VISIBLE_DEVICES
    assert_lines '- - - 0' '- - - 1'
}

@test "--ddp-env=none gives each task CPUs of its own, where Slurm does not" {
    (($(nproc) > 1)) || skip "one CPU"
    step --ddp-env=none -N1 -n2 grep Cpus_allowed_list /proc/self/status
    assert_count "$(sort -u <<<"$output")" . 2
}

@test "OMP_PLACES leaves a program's workers one core, and the cure frees them" {
    (($(nproc) > 1)) || skip "one CPU"
    write_script load.py <<'EOF'
#!/usr/bin/python3
import ctypes, multiprocessing, os
ctypes.CDLL("libgomp.so.1")
num_workers = 1
print(len(multiprocessing.get_context("fork").Pool(num_workers).apply(os.sched_getaffinity, [0])))
EOF
    launch OMP_PLACES=threads srun --ddp=on -c2 ./load.py
    assert_lines 1
    assert_count "$stderr" '^ddp: warning: OMP_PLACES=threads ' 1
    setting=$(grep -oP 'export \K\w+=\w+' <<<"$stderr")
    launch OMP_PLACES=threads "$setting" srun --ddp=on -c2 ./load.py
    ((output > 1))
    assert_healthy
}

#!/usr/bin/env bats
# A hang is named from NCCL's counts. It is NVIDIA's own libnccl, on stand-in GPUs.

load hangs
load doctor-job

setup_file() {
    require_real_nccl
    start_cluster --nodes 2 --gpus 8
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "a rank that never comes is named, with the call that it lacks and its Python line" {
    require_companion py-spy
    train sleeps --ddp-hang=6 fault=sleep rank=2
    train loads --ddp-hang=6 "$OLDER_NCCL" fault=loader rank=1 before=pair
    train spins --ddp-hang=6 fault=spin rank=3 before=receive
    train exits --ddp-hang=6 fault=exit rank=1
    assert_hung sleeps n2 'hang for [0-9]+ s: rank 2 on n2 has not called collective 6 of communicator [0-9a-f]+ \(AllReduce of 4096 bytes\), and 3 others wait for that; it is idle in take_a_nap \(hangs.py:'
    assert_hung loads n1 'rank 1 on n1 has not called (collective|send) 6 .* it is idle in .*wait .* < load_batch '
    assert_hung spins n2 'rank 3 on n2 has not called .* it is busy in spin '
    assert_hung exits n1 'rank 1 on n1 has not called .* it has ended'
    assert_clean
}

@test "a mismatch is told at once, a missing send is named, and so are two that wait for each other" {
    train size fault=size rank=3
    train older "$OLDER_NCCL" fault=size rank=0
    train unsent --ddp-hang=6 fault=sleep rank=1 before=send
    train skips --ddp-hang=6 fault=skip rank=2 before=pair
    await_words size 'collective mismatch: rank 3 on n2 called AllReduce of 8192 bytes as collective 6 of'
    await_words size ', and 3 others called AllReduce of 4096 bytes'
    await_words older 'collective mismatch: rank 0 on n1 called AllReduce of 8192 bytes'
    assert_hung unsent n1 'rank 1 on n1 has not called (send 6 to rank 2|collective 6)'
    assert_hung skips n2 'ranks 2-3 on n2 wait for each other: '

    doctor "$(job_of size)"
    assert_named 1 'collective mismatch: rank 3 on n2 called AllReduce of 8192 bytes'
    on_cluster scancel --name=size
    conclude size
    assert_outcome size '[.findings[] | .kind, .nodes]' '["collective_mismatch",["n2"]]'
}

@test "with restarts, a step that hangs starts again; and one that only lingers is not ok" {
    train again --ddp-hang=5 --ddp-restarts=1 fault=sleep rank=0 steps=20
    train lingers --ddp-hang=5 steps=3 end=linger
    train stays steps=3 end=linger
    train moves work=0.2
    assert_hung lingers '' 'ranks 0-3 on n\[1-2\] are all idle.*, and the step holds GPUs'
    doctor "$(job_of stays)"
    assert_named 1 'no progress was seen: ranks 0-3 on n\[1-2\] are all idle'
    doctor "$(job_of moves)"
    assert_status 0
    conclude again
    assert_status 0
    assert_count "$output" '^finished' 4
    assert_matches "$output" '^ddp: summary: the step finished after 2 attempts.*: it hung: rank 0 on n1 has not called'
}

@test "a link that is cut in mid-run is named, and no rank" {
    train cut --ddp-hang=10 fault=pause seconds=0
    await_fault cut
    cluster fault cut n1 n2
    assert_hung cut n1,n2 'the link between n1 and n2 is cut'
}

@test "the tap works in a container, which has none of our files" {
    require_companion apptainer
    make_image image
    mkdir -p "$CLUSTER_HOME"/image/{usr,mnt/{src,sim-real},lib64}
    rm -rf "$CLUSTER_HOME"/image/{lib,lib64,bin}
    ln -s usr/lib usr/lib64 usr/bin "$CLUSTER_HOME/image"
    begin boxed srun -Q --ddp=on --ddp-check=off --ddp-hang=6 --ddp-report=boxed.json -N2 --gres=gpu:1 \
        apptainer exec --no-mount tmp -B /usr,/mnt/src,/mnt/sim-real --env "$REAL_NCCL" image \
        sh -c "test ! -e /mnt/prefix && test ! -e $DDP_PREFIX && python3 $HANGS nccl fault=sleep; exit 9"
    assert_hung boxed n2 'rank 1 on n2 has not called collective 6 '
}

@test "a node that hangs twice in a row gives its place to a spare" {
    local program="env DDP_RESTART_COUNT=0 python3 $HANGS nccl steps=8"
    run on_cluster env "$REAL_NCCL" salloc -Q -N2 --ntasks-per-node=2 --gres=gpu:2 --no-kill \
        --ddp-spares=1 --ddp-restarts=3 --ddp-hang=5 --ddp-check=off \
        srun sh -c "test \$SLURMD_NODENAME = n2 || exec $program fault=sleep rank=1; exec $program"
    assert_status 0
    assert_matches "$output" '^ddp: the spare n2 takes the place of n1: it has hung or failed first twice'
    assert_matches "$output" '^ddp: summary: the step finished after 3 attempts, with 1 spare used'
}

#!/usr/bin/env bats
# What must not be taken for a hang; slow ranks; and the grace of ranks that still work.
#
# shellcheck disable=SC2016 # The cluster's shells expand these.

load hangs

setup_file() {
    require_real_nccl
    start_cluster --nodes 2 --gpus 8
    write_idler
}
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "a site's own profiler is the one that NCCL loads, however it is chosen" {
    mkdir -m 755 "$CLUSTER_HOME/site"
    local way library=$CLUSTER_HOME/site/libnccl-profiler.so
    cc -shared -fPIC -o "$library" "$DDP_SOURCE/tests/cluster/programs/site_profiler.c"
    chmod 755 "$library"
    echo "NCCL_PROFILER_PLUGIN=$library" | write_script nccl.conf
    train variable steps=2 SITE_PROFILER_MARK=variable.mark "NCCL_PROFILER_PLUGIN=$library"
    train conf steps=2 SITE_PROFILER_MARK=conf.mark NCCL_CONF_FILE=nccl.conf "$OLDER_NCCL"
    train path steps=2 SITE_PROFILER_MARK=path.mark "$REAL_NCCL:$CLUSTER_HOME/site"
    for way in variable conf path; do
        assert_untroubled "$way"
        [[ -e $CLUSTER_HOME/$way.mark ]]
    done
}

@test "a slow rank is named once; saves, uneven work and a suspension raise nothing" {
    train slow fault=slow rank=2 work=0.4
    train saves --ddp-hang=5 fault=save rank=0 seconds=12 steps=20
    train uneven --ddp-hang=10 fault=uneven work=0.1 steps=200
    train suspended --ddp-hang=5 fault=pause seconds=0 steps=100
    await_fault suspended
    cluster root login scontrol suspend "$(job_of suspended)"
    assert_untroubled saves
    cluster root login scontrol resume "$(job_of suspended)"
    assert_untroubled suspended
    assert_untroubled uneven
    await_words slow 'slow rank: rank 2 on n2 keeps coming last' 200
    assert_contains "$(said slow)" "run ddp-doctor restart $(job_of slow) --without n2"
    on_cluster scancel --name=slow
    conclude slow
    assert_outcome slow '[.findings[] | .kind, .nodes, .exclude]' '["slow_rank",["n2"],[]]'
}

# bats test_tags=long
@test "by default an idle rank is named, but not one that saves for four minutes; and nothing is ended" {
    train sleeps fault=sleep rank=3
    train saves fault=save rank=0 seconds=240 steps=10
    train spins fault=spin rank=1
    await_words sleeps 'rank 3 on n2 has not called collective 6 '
    DDP_TIMEOUT=300 assert_untroubled saves
    refute_contains "$(said spins)" hang
    await_words spins 'rank 1 on n1 has not called collective 6 '
    assert_matches "$(said spins)" '^ddp: warning: hang for 30[0-9] s: .* it is busy'
    assert_count "$(said sleeps)" '^ddp: warning: hang for 4[0-9] s' 1
    [[ -n $(job_of sleeps) ]]
}

# bats test_tags=long
@test "after a failure, a rank that saves or computes finishes, unless the grace is set" {
    local save='for i in $(seq 80); do head -c 65536 /dev/zero >"$1.data"; sleep 1; done; echo saved'
    idle saves 2 -N2
    idle farm 2 -N2
    idle hard 2 -N2 --ddp-grace=60
    idle rests 2 -N2
    order saves 0 "$save"
    order farm 0 'timeout 180 sha1sum /dev/zero; echo computed'
    order hard 0 "$save"
    for step in saves farm hard rests; do order "$step" 1 'exit 3'; done
    conclude rests
    assert_contains "$output" 'the step is ended, 60 s after the failure of rank 1'
    conclude hard
    refute_contains "$output" saved
    conclude saves
    assert_status 3
    assert_matches "$output" '^saved'
    DDP_TIMEOUT=200 conclude farm
    assert_matches "$output" '^computed'
}

@test "outside Slurm, ddp-run ends a rank that sleeps after a failure, and lets one save" {
    run on_host login ddp-run -n 2 --check=off sh -c '[ $RANK = 0 ] || exit 3; sleep 45; echo woke'
    assert_status 3
    refute_contains "$output" woke
    run on_host login ddp-run -n 2 --check=off sh -c '[ $RANK = 0 ] || exit 3
        for i in $(seq 20); do head -c 65536 /dev/zero >data; sleep 0.5; done; echo saved'
    assert_status 3
    assert_matches "$output" '^saved'
}

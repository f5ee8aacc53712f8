#!/usr/bin/env bats
# ddp-doctor job asks the RAS service of NVIDIA's own libnccl, which runs on stand-in GPUs.

load helpers
load doctor-job

PROGRAM=/mnt/src/tests/cluster/programs/stuck_nccl.py

setup_file() { start_cluster --nodes 2 --gpus 2; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

setup() {
    [[ $(uname -m) == x86_64 ]] || skip "the real NCCL runs without a GPU only on x86-64"
    [[ -e $DDP_SIM_LIB-real/nvidia-nccl.so ]] || skip "no tests/sim/lib-real: make sim says why"
}

@test "NCCL names the rank that is behind, and nobody before" {
    submit -N2 --ntasks-per-node=2 --gpus-per-node=2 \
        --wrap "LD_LIBRARY_PATH=/mnt/sim-real srun python3 $PROGRAM"
    await_files ready.{0..3}
    doctor --ras "$JOB"
    assert_status 0
    refute_contains "$output" NCCL
    nap 2
    doctor --ras --json "$JOB"
    assert_status 1
    assert_json <(echo "$output") '[.findings[].kind]' '["rank_behind"]'
    assert_matches "$output" 'rank 2 on n2 is behind, says NCCL: AllReduce count [0-9]+, where'
}

@test "an older NCCL is asked at NCCL_RAS_ADDR, but not if another program listens there too" {
    local older=/var/cache/spank-ddp/real-nccl/2.27.5/lib/libnccl.so.2
    [[ -e $older ]] || skip "no NCCL 2.27: run scripts/install-deps"
    submit -N1 -n2 --gpus-per-node=2 --wrap "NCCL_RAS_ADDR=127.0.0.1:28999 \
        DDP_SIM_REAL_NCCL=$older LD_LIBRARY_PATH=/mnt/sim-real srun python3 $PROGRAM"
    await_files ready.{0,1}
    nap 0
    doctor --ras "$JOB"
    assert_named 1 'rank 0 on n1 is behind, says NCCL'

    write_script neighbour <<'END'
#!/usr/bin/env python3
import pathlib, socket
with socket.create_server(("127.0.0.1", 28999), reuse_port=True) as server:
    pathlib.Path("listening").touch()
    server.accept()
    pathlib.Path("called").touch()
END
    on_host n1 sh -c './neighbour >/dev/null 2>&1 &'
    await_files listening
    doctor --ras "$JOB"
    assert_contains "$output" "note: n1: NCCL was not asked: another program shares its RAS port"
    refute_contains "$output" "says NCCL"
    [[ ! -e $CLUSTER_HOME/called ]]
}

@test "a job whose ranks are making a communicator ends the same, whether it is looked at or not" {
    local fragile=/var/cache/spank-ddp/real-nccl/2.26.2/lib/libnccl.so.2 looked
    [[ -e $fragile ]] || skip "no NCCL 2.26: run scripts/install-deps"
    for looked in false true; do
        rm -f "$CLUSTER_HOME/go"
        submit -N2 --ntasks-per-node=2 --gpus-per-node=2 \
            --wrap "DDP_SIM_REAL_NCCL=$fragile LD_LIBRARY_PATH=/mnt/sim-real srun python3 $PROGRAM again"
        await_files ready.{0..3}
        if $looked; then
            doctor "$JOB"
            assert_matches "$output" '^1-3 +n\[1-2\] '
        fi
        touch "$CLUSTER_HOME/go"
        wait_for 120 job_has_ended "$JOB"
        assert_equal "$(<"$CLUSTER_HOME/job.out")" "$(printf 'finished\n%.0s' 1 2 3 4)"
    done
}

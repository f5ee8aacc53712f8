#!/usr/bin/env bats
# ddp-doctor beside a real Slurm, ddp-doctor node on the stand-ins, and the example health check.
#
# shellcheck disable=SC2016 # The variables in quotes are for the cluster's shells.

load helpers

setup_file() {
    start_cluster --nodes 2 --gpus 4 --conf HealthCheckProgram=/tmp/health --conf HealthCheckInterval=2
}

teardown_file() { stop_cluster; }

teardown() {
    cluster root n2 rm -f /tmp/health
    reset_cluster
}

setup() {
    SIM=(env LD_LIBRARY_PATH=/mnt/sim DDP_SIM_GPUS=4)
    HEALTH_CHECK=/mnt/prefix/share/spank-ddp/health-check
}

# node FAULTS ARG... - ddp-doctor node on n1, as the user.
node() {
    run on_host n1 "${SIM[@]}" DDP_SIM_FAULTS="$1" DDP_SIM_TRACE=trace ddp-doctor node "${@:2}"
}

# health_check VARIABLE=VALUE... - the example, as root on n2.
health_check() {
    cluster root n2 "${SIM[@]}" SLURMD_NODENAME=n2 "$@" "$HEALTH_CHECK" --wait
}

has_drained() {
    [[ $(unhealthy_nodes) == *drain* ]]
}

@test "a floor for a partition that does not exist is named" {
    cluster plugin-args 'min_busbw=mian:20 min_busbw=main:10'
    run on_host n1 "${SIM[@]}" ddp-doctor
    assert_status 1
    assert_count "$output" '^problem ' 1
    assert_matches "$output" '^problem +settings +min_busbw= names the partition mian,'
}

@test "a sound installation passes every check, and runs no job" {
    require_pmix
    run on_host n1 "${SIM[@]}" ddp-doctor
    assert_status 0
    assert_count "$output" '^ok ' 11
    assert_contains "$output" "0 problems, 0 warnings"
    assert_clean
}

@test "a plugin built for another Slurm is named" {
    cc -shared -fPIC -o "$CLUSTER_HOME/spank_ddp.so" -I"$DDP_SOURCE" -x c - <<'END'
#define PACKAGE_VERSION "0.1.0"
#define DDP_LIBEXEC_DIR "/mnt/prefix/libexec/spank-ddp"
#include "spank_plugin/stamp.h"
const char plugin_name[] = "ddp", plugin_type[] = "spank", stamp[] = STAMP(0x150808);
const unsigned plugin_version = 0x150808;
END
    echo "optional $CLUSTER_HOME/spank_ddp.so" >"$(cluster dir etc)/plugstack.conf"
    run on_cluster "${SIM[@]}" ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +plugin .* built for Slurm 21.08, and this is Slurm 2[2-9]'
}

@test "a plugin that srun cannot load is named, in srun's words or the linker's" {
    { echo damage && cat "$DDP_PREFIX/lib/slurm/spank_ddp.so"; } >"$CLUSTER_HOME/spank_ddp.so"
    echo "optional $CLUSTER_HOME/spank_ddp.so" >"$(cluster dir etc)/plugstack.conf"
    run on_cluster "${SIM[@]}" ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +loading +srun does not offer --ddp: (srun: error|ERROR: ld.so): .*spank_ddp.so'
}

@test "each further program that cannot be run is warned of" {
    for program in ddp-{starter,relaunch,supervisor,slurm,nvml}; do
        run cluster root n1 unshare --mount sh -c 'mount --bind /dev/null "$0" && exec "$@"' \
            "$DDP_PREFIX/libexec/spank-ddp/$program" "${SIM[@]}" "$DDP_PREFIX/bin/ddp-doctor"
        assert_status 0
        assert_count "$output" '^warning +helper ' 1
        assert_matches "$output" "^warning +helper .*/$program cannot be run, so "
    done
}

@test "a PMIx library that Slurm cannot open is named" {
    require_pmix
    run cluster root n1 unshare --mount sh -c \
        'mount -t tmpfs tmpfs "$(dirname "$(readlink -f /usr/lib/*/libpmix.so.2)")" && exec "$@"' - \
        "${SIM[@]}" /mnt/prefix/bin/ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +pmix .*can not load PMIx library'
    assert_contains "$output" libpmix-dev
}

@test "GPUs without a driver, or without the probe, are named" {
    run on_host n1 "${SIM[@]}" DDP_SIM_FAULTS=no_device ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +driver +this machine has NVIDIA GPUs, but the driver shows none'

    cp -r "$DDP_PREFIX" "$CLUSTER_HOME/no-probe"
    rm "$CLUSTER_HOME/no-probe/libexec/spank-ddp/ddp-gpu-probe"
    echo "optional $CLUSTER_HOME/no-probe/lib/slurm/spank_ddp.so" >"$(cluster dir etc)/plugstack.conf"
    run -1 on_host n1 ddp-doctor
    assert_matches "$output" '^problem +probe .*go unchecked'
    run -78 on_host n1 no-probe/bin/ddp-doctor node --gpus 4
    assert_contains "$output" "build without CUDA"
}

@test "ports in the ephemeral range are a problem until they are reserved" {
    cluster plugin-args ports=40000-40099
    run on_host n2 "${SIM[@]}" ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +ports +40000-40099 overlaps the ephemeral range'
    cluster root n2 sysctl -q net.ipv4.ip_local_reserved_ports=9,40000-40099
    run -0 on_host n2 "${SIM[@]}" ddp-doctor
}

@test "a small /dev/shm is warned of" {
    run cluster root n1 unshare --mount sh -c 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"' - \
        "${SIM[@]}" /mnt/prefix/bin/ddp-doctor
    assert_status 0
    assert_matches "$output" '^warning +limits .*/dev/shm has only 64 MiB'
}

@test "node checks every GPU, whatever a job's variables say" {
    run on_host n1 "${SIM[@]}" CUDA_VISIBLE_DEVICES=1 SLURM_JOB_NUM_NODES=2 ddp-doctor node --gpus 4
    assert_status 0
    assert_equal "$output" "ok: n1 has 4 GPUs, 4 of them opened; gpu: pass; peer: pass; nccl: pass"
    assert_clean
}

@test "node opens no GPU that is in use, or may be, unless told to" {
    rm -f "$CLUSTER_HOME/trace"
    node busy=1@n1:1,mig@n1:2 --gpus 4
    assert_status 0
    assert_contains "$output" "note: GPU 0000:2a:00.0 is in use"
    assert_equal "$(awk '$3 == "context" { print $2 }' "$CLUSTER_HOME/trace" | sort -u | xargs)" "0 3"
    rm "$CLUSTER_HOME/trace"
    node no_nvml --gpus 4
    assert_status 0
    assert_contains "$output" "4 GPUs, 0 of them opened"
    assert_contains "$(<"$CLUSTER_HOME/trace")" cuInit
    refute_matches "$(<"$CLUSTER_HOME/trace")" ' context '
    node busy@n1:1 --all --strict
    assert_status 0
    assert_contains "$output" "4 GPUs, 4 of them opened"
}

@test "node names a GPU that is missing, lost, wrong or hung" {
    node no_device@n1:2 --gpus 4
    assert_status 75
    assert_contains "${lines[0]}" "the driver shows 3 of its 4 GPUs"
    node lost@n1:3
    assert_status 75
    assert_contains "${lines[0]}" "GPU 0000:4a:00.0 is lost"
    node hang_init --timeout 1
    assert_status 75
    assert_contains "${lines[0]}" "no answer within 1 s"
    node busy@n1:0,flip_peer@n1:2 --json
    assert_status 75
    run -0 on_cluster ddp-doctor report - <<<"$output"
    assert_matches "$output" '^n1 +1/1 .*peer_gpu_failed \(1\), GPU 0000:3a:00.0'
    assert_clean
}

@test "node fails on a hardware warning only with --strict" {
    node ecc@n1:0
    assert_status 0
    assert_matches "$output" '^warning: .*ECC'
    node ecc@n1:0 --strict
    assert_status 75
    assert_matches "${lines[0]}" '^error: .*ECC'
}

@test "node refuses bad arguments" {
    for arguments in "--gpus many" "--gpus -1" "--timeout 0" "--nccl relative" "--gpus" extra; do
        # shellcheck disable=SC2086 # They are several words.
        node '' $arguments
        assert_status 78
        assert_count "$output" '^ddp: error: ' 1
    done
}

@test "the health check expects Slurm's count of GPUs, and keeps another's reason" {
    health_check DDP_SIM_GPUS=3
    assert_matches "$(unhealthy_nodes)" '^n2 drained ddp-doctor: n2: the driver shows 3 of its 4 GPUs$'
    cluster root login scontrol update NodeName=n2 State=DRAIN Reason=maintenance
    health_check DDP_SIM_GPUS=3
    assert_equal "$(unhealthy_nodes)" "n2 drained maintenance"
}

@test "as slurmd's HealthCheckProgram, it drains the node with a bad GPU" {
    printf '#!/bin/sh\nexec %s SLURM_CONF=%s DDP_SIM_FAULTS=flip_kernel@n2:1 %s\n' \
        "/usr/bin/${SIM[*]}" "$(cluster dir etc)/slurm.conf" "$HEALTH_CHECK" |
        cluster root n2 install /dev/stdin /tmp/health
    wait_for 120 has_drained
    assert_matches "$(unhealthy_nodes)" '^n2 drained ddp-doctor: GPU 0000:2a:00.0 on n2: .*wrong result'
}

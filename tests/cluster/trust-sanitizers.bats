#!/usr/bin/env bats
# Launches with the plugin, the helpers and the stand-ins all built with ASan and UBSan.
# scripts/test makes that build whenever it runs this file.

load helpers

BUILT=$DDP_BUILD/sanitized INSIDE=/mnt/build/sanitized

# Slurm leaks by design. Reports go to files, as the stderr of most processes here is not kept.
sanitized() {
    echo "LD_PRELOAD=$(gcc -print-file-name=libasan.so)"
    echo "ASAN_OPTIONS=detect_leaks=0:log_path=$CLUSTER_HOME/reports/asan"
    echo "UBSAN_OPTIONS=log_path=$CLUSTER_HOME/reports/ubsan"
}

slurmd_listens() {
    [[ $(cluster root "$1" ss -Hltnp) == *'"slurmd"'* ]]
}

slurmd_is_gone() {
    ! slurmd_listens "$1"
}

# A program can load the plugin only if the runtime came first. slurmstepd gets it from a wrapper,
# because slurmd starts the one for the epilog with an empty environment.
setup_file() {
    local node variables
    [[ -e $BUILT/prefix/lib/slurm/spank_ddp.so ]] || fail "run: scripts/test sanitize"
    start_plain_cluster --nodes 2 --gpus 2
    mkdir -m 1777 "$CLUSTER_HOME/reports"
    mapfile -t variables < <(sanitized)
    cp /usr/sbin/slurmstepd "$CLUSTER_HOME"
    printf '#!/bin/sh\nexec /usr/bin/env %s %s "$@"\n' "${variables[*]}" "$CLUSTER_HOME/slurmstepd" |
        write_script wrapper
    for node in n1 n2; do
        cluster root "$node" mount --bind "$CLUSTER_HOME/wrapper" /usr/sbin/slurmstepd
        cluster root "$node" kill "$(cluster root "$node" cat "/run/spool/$node.pid")"
        wait_for 60 slurmd_is_gone "$node"
    done
    echo "required $INSIDE/prefix/lib/slurm/spank_ddp.so min_busbw=0,other:1.5 ports=25000-25999" \
        >"$(cluster dir etc)/plugstack.conf"
    for node in n1 n2; do
        cluster root "$node" env "${variables[@]}" slurmd -N "$node" </dev/null &>/dev/null 3>&-
        wait_for 60 slurmd_listens "$node"
    done
}

teardown_file() { stop_cluster; }

# launch COMMAND... - "run", with the runtime and the stand-ins.
launch() {
    local variables
    mapfile -t variables < <(sanitized)
    rm -f "$CLUSTER_HOME"/reports/*
    run on_cluster env "${variables[@]}" LD_LIBRARY_PATH="$INSIDE/tests/sim/lib" "$@"
}

refute_reports() {
    local reports
    reports=$(find "$CLUSTER_HOME/reports" -type f -exec cat {} +)
    assert_equal "$reports" '' && refute_contains "$output" 'runtime error:'
}

@test "the plugin and every helper are instrumented" {
    for file in "$BUILT"/prefix/{lib/slurm/spank_ddp.so,libexec/spank-ddp/ddp-*}; do
        imports=$(nm --dynamic --undefined-only "$file")
        assert_contains "$imports" __asan_report_load
        assert_matches "$imports" '__ubsan_handle_.*_abort'
    done
}

@test "a batch job's step passes all five levels with no report" {
    launch sbatch -Q --ddp=on -o job.out -N2 --gres=gpu:2 --ntasks-per-node=2 \
        --wrap 'srun --ddp-explain --ddp-timeout=100 --ddp-report=report.json printenv RANK; echo "status $?"'
    assert_status 0
    wait_for 200 grep -qs '^status' "$CLUSTER_HOME/job.out" || true
    assert_clean 60
    output=$(<"$CLUSTER_HOME/job.out")
    refute_reports
    assert_contains "$output" 'status 0'
    assert_count "$output" '^[0-3]$' 4
    assert_json "$CLUSTER_HOME/report.json" \
        '[.bootstrap, (.checks[].status | . == "pass" or . == "warn")]' '["'"$USUAL_ROUTE"'",true,true,true,true,true]'
    assert_equal "$(remarks "$output" | grep -v '^ddp: explain: ')" ''
}

@test "a step that fails its check ends with no report" {
    launch DDP_SIM_FAULTS=flip_nccl@n2:1 srun --ddp=on --ddp-timeout=100 --mpi=none \
        -N2 --gres=gpu:2 true
    assert_clean 60
    refute_reports
    assert_status 75
    assert_matches "$output" '^ddp: error: .*n2'
}

@test "a report is noticed even if the step succeeds" {
    gcc -fsanitize=address,undefined -fno-sanitize-recover=all -x c -o "$CLUSTER_HOME/faulty" - <<'EOF'
#include <stdlib.h>
int main(int argc, char **argv)
{
    char *freed = malloc(1);
    free(freed);
    return argv[1] ? 1 << (argc + 30) : *freed;
}
EOF
    for fault in '' shift; do
        launch srun sh -c "./faulty $fault || true"
        assert_status 0
        if refute_reports; then
            fail "nothing was noticed"
        fi
    done
}

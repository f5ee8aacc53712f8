#!/usr/bin/env bats
# What later releases of Slurm have added, and flags that the plugin cannot know.
#
# shellcheck disable=SC2016,SC2154 # Quoted commands expand in the cluster; "run" sets stderr.

load steps

teardown() { stop_cluster; }

# The program's flags would give one task and no PMIx, if they were taken for srun's.
assert_flag_changes_nothing() {
    write_script prog <<'EOF'
#!/bin/sh
echo "$RANK $WORLD_SIZE $*"
EOF
    launch srun --ddp=on --ddp-report=report.json -N2 "$@" ./prog -n 1 --mpi=none
    assert_healthy
    assert_report .bootstrap "$USUAL_ROUTE"
    assert_count "$output" '^[01] 2 -n 1 --mpi=none$' 2

    # Only a plugin that has found the program in time makes a failed rank end the others.
    write_script prog <<'EOF'
#!/bin/sh
[ "$RANK" = 0 ] || exit 3
sleep 300
EOF
    launch srun --ddp=on --ddp-grace=0 -N2 "$@" ./prog
    assert_failed
    assert_clean
}

@test "another plugin's flag in front of the program does no harm" {
    start_cluster
    local etc
    etc=$(cluster dir etc)
    cc -shared -fPIC -o "$etc/other.so" -x c - <<'EOF'
#include <stddef.h>
#include <stdint.h>
#include <slurm/spank.h>
SPANK_PLUGIN(other, 1)
int slurm_spank_init(spank_t spank, int argc, char **argv) { return 0; }
struct spank_option spank_options[] = {
    {"other-switch", NULL, "", 0, 0, NULL},
    {"other-name", "NAME", "", 1, 1, NULL},
    SPANK_OPTIONS_TABLE_END,
};
EOF
    echo "required $etc/other.so" >>"$etc/plugstack.conf"
    assert_flag_changes_nothing --other-switch
    launch srun -N2 --other-name test --ddp=on "$SHOW" RANK
    assert_lines 0 1
    assert_healthy

    # Here the value is mistaken for the program, so the plugin misses --mpi.
    launch srun --ddp=on --ddp-report=report.json --other-name test -N2 --mpi=none "$SHOW" RANK
    assert_lines 0 1
    assert_healthy
    assert_report .bootstrap direct
}

@test "--spread-segments in front of the program does no harm" {
    require_slurm 25.11
    start_cluster
    assert_flag_changes_nothing --spread-segments
}

@test "an asynchronous step gets its variables, and is checked" {
    require_slurm 26.05
    start_cluster --conf PrologFlags=Contain --conf SlurmctldParameters=enable_stepmgr
    write_script job <<EOF
#!/bin/sh
srun --async --ddp=on --ddp-report=report.json -o step-%t.out -e step-%t.err $SHOW RANK WORLD_SIZE || exit
until [ -s step-0.out ] && [ -s step-1.out ]; do sleep 0.1; done
EOF
    run_batch -N2 job
    assert_status 0
    assert_equal "$(cat "$CLUSTER_HOME"/step-[01].out)" $'0 2\n1 2'
    assert_matches "$(<"$CLUSTER_HOME/step-0.err")" '^ddp: ok: 2 ranks on 2 nodes'
    assert_report '[.verdict, .world_size]' '["pass",2]'
    assert_clean
}

@test "under contain_spank a step is checked, and a broken one refused" {
    require_slurm 24.05
    require_stand_ins
    start_cluster --gpus 2 --conf SlurmdParameters=config_overrides,contain_spank
    local step=(srun --ddp=on -N2 --ntasks-per-node=2 --gres=gpu:2 "$SHOW" RANK LOCAL_RANK)
    launch "$STAND_INS" "${step[@]}"
    assert_lines '0 0' '1 1' '2 0' '3 1'
    assert_healthy
    assert_matches "$stderr" '^ddp: ok: 4 ranks on 2 nodes, 4 GPUs .*NCCL all-reduce verified'
    launch "$STAND_INS" DDP_SIM_FAULTS=flip_kernel@n2 "${step[@]}"
    assert_status 75
    assert_contains "$stderr" --exclude=n2
    assert_clean
}

# configless CMD... - as the user on a login host that has no configuration files.
configless() {
    run cluster root login unshare --mount sh -c 'mount -t tmpfs tmpfs "${SLURM_CONF%/*}" &&
        exec setpriv --reuid=tester --regid=tester --init-groups env -u SLURM_CONF "$@"' - \
        SLURM_CONF_SERVER=login PATH="$DDP_PREFIX/bin:/usr/bin" "$@"
}

@test "ddp-doctor on a configless login host finds the plugin through srun" {
    start_cluster --conf SlurmctldParameters=enable_configless
    configless srun --ddp=on -N2 true
    assert_status 0
    assert_matches "$output" '^ddp: ok: 2 ranks on 2 nodes'
    configless ddp-doctor
    assert_status 0
    assert_matches "$output" '^ok +slurm +this host gets its configuration from slurmctld'
    assert_matches "$output" '^skipped +plugstack +.* a compute node can check'
    assert_matches "$output" '^ok +loading '
    assert_matches "$output" '^ok +helper '
}

@test "ddp-doctor on a configless login host notices that the plugin is not listed" {
    start_plain_cluster --mount "$DDP_PREFIX:prefix" --conf SlurmctldParameters=enable_configless
    configless /mnt/prefix/bin/ddp-doctor
    assert_status 1
    assert_matches "$output" '^problem +loading +srun does not offer --ddp'
}

#!/usr/bin/env bats
# memory-limit.bats - a site whose cgroups hold each step to the memory that it asked for.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps
load faults

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 1 --constrain-memory --conf SelectTypeParameters=CR_Core_Memory
}
teardown_file() { stop_cluster; }

# hungry SRUN_ARG... - a step in which CUDA takes 400 MiB on n2.
hungry() {
    launch "$STAND_INS" DDP_SIM_FAULTS=host_memory=400@n2 srun -N2 --gres=gpu:1 "$@"
}

assert_only_limited() {
    assert_report '[.findings[] | [.kind, .severity, .nodes, .exclude]]' '[["probe_limited","warning",["n2"],[]]]'
    assert_matches "$stderr" '^ddp: +ask for more memory'
    assert_matches "$stderr" '^ddp: partly checked: '
}

@test "a step with too little memory for the probe runs as it does without the flag" {
    hungry --mem=300 echo ran
    assert_lines ran ran
    hungry --ddp=on --ddp-report=report.json --mem=300 echo ran
    assert_lines ran ran
    assert_only_limited
    hungry --ddp=on --mem=2000 true
    assert_healthy
}

@test "the same holds in a container that hides the limit" {
    require_companion apptainer
    make_image good
    mkdir -m 755 "$CLUSTER_HOME/empty"
    hungry --ddp=on --ddp-report=report.json --mem=300 \
        apptainer exec --bind empty:/sys/fs/cgroup good /bin/sh -c 'echo ran /sys/fs/cgroup/*'
    assert_lines 'ran /sys/fs/cgroup/*' 'ran /sys/fs/cgroup/*'
    assert_only_limited
}

@test "files that have just filled the page cache leave room for the probe, but no more than there is" {
    write_script fill <<'END'
#!/bin/sh
dd if=/dev/zero of="cache.$SLURM_PROCID" bs=1M count=320 oflag=dsync status=none
END
    launch "$STAND_INS" srun --ddp=on -N1 --gres=gpu:1 --mem=300 --task-prolog="$CLUSTER_HOME/fill" true
    rm "$CLUSTER_HOME"/cache.*
    assert_healthy
    # Four jobs, since the kernel's statistics lag behind in only some of them.
    for _ in 1 2 3 4; do
        hungry --ddp=on --ddp-report=report.json --mem=300 --task-prolog="$CLUSTER_HOME/fill" echo ran
        rm "$CLUSTER_HOME"/cache.*
        assert_lines ran ran
        assert_only_limited
    done
}

# While the helper is stopped, nothing ends the probe in time. The kernel may kill dd as well, before
# the probe's memory is free.
@test "a probe that the limit kills all the same is no fault of its node" {
    spawn_step DDP_SIM_FAULTS=host_memory=200@n2,hang_kernel@n2 -N2 --gres=gpu:1 --mem=400
    wait_for 60 trace_has '^n2 0 hang_kernel'
    local probe helper cgroup
    probe=$(pid_of ddp-gpu-probe 1)
    helper=$(pid_of ddp-agent 1)
    cgroup=$(cluster root n2 sed -n 's|.*:memory:.*/slurm_n2|/slurm_n2|p' "/proc/$probe/cgroup")
    cluster root n2 sh -ec "kill -STOP $helper; echo 1000 >/proc/$probe/oom_score_adj
        echo \$\$ >/sys/fs/cgroup/memory$cgroup/cgroup.procs
        dd if=/dev/zero of=/dev/null bs=250M count=1 || [ \$? = 137 ]; kill -CONT $helper"
    await_spawned
    stderr=$output
    assert_contains "$stderr" 'killed for lack of memory'
    assert_only_limited
}

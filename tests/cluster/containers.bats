#!/usr/bin/env bats
# The check runs in the program's container: under a plugin that acts as pyxis does, in either
# order, and under the real Apptainer.
#
# shellcheck disable=SC2016,SC2154 # The tasks' shells expand them; bats's "run" sets stderr.

load steps

setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 2
    cc -D_GNU_SOURCE -shared -fPIC -o "$(cluster dir etc)/container.so" "$DDP_SOURCE/tests/cluster/programs/container_plugin.c"
    chmod 755 "$(cluster dir etc)/container.so"
    make_image good
    make_image broken
    mv "$CLUSTER_HOME"/broken/opt/gpu "$CLUSTER_HOME"/broken/opt/bad-build
    ln -s bad-build "$CLUSTER_HOME/broken/opt/gpu"
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# Each task has a user namespace of its own, so the stand-ins cannot share memory for the peer level.
STEP=(srun -Q --ddp=on --ddp-ignore=level_unchecked --ddp-report=report.json -N2 --ntasks-per-node=2 --gres=gpu:2)
BROKEN_NCCL='DDP_SIM_FAULTS=nccl_init_error=broken image@/bad-build'
RANKS='echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES'

# list_container_plugin before|after - where it stands in plugstack.conf, seen from ours.
list_container_plugin() {
    local etc where=1a
    etc=$(cluster dir etc)
    [[ $1 == after ]] || where=1i
    sed "$where optional $etc/container.so" "$etc/plugstack.conf.initial" >"$etc/plugstack.conf"
}

assert_checked_ranks() {
    assert_lines '0 0 0,1' '1 1 0,1' '2 0 0,1' '3 1 0,1'
    refute_matches "$stderr" '^ddp: (warning|error)'
    assert_report '.checks[] | select(.name == "nccl") | .status' pass
}

assert_image_refused() {
    assert_status 75
    assert_contains "$stderr" 'broken image'
    refute_contains "$stderr" --exclude
}

@test "in either order, the image's GPU libraries are checked, and the variables arrive" {
    for order in before after; do
        list_container_plugin "$order"
        launch "${STEP[@]}" --container-image="$CLUSTER_HOME/good" sh -c "$RANKS"
        assert_checked_ranks
        launch "${STEP[@]}" --container-image="$CLUSTER_HOME/good" --container-remap-root sh -c "$RANKS"
        assert_checked_ranks
        launch "$STAND_INS" "$BROKEN_NCCL" "${STEP[@]}" --container-image="$CLUSTER_HOME/broken" true
        assert_image_refused
    done
    assert_clean
}

@test "a hook's master port and rank give way to ours, to the user's, or to none" {
    local step=(srun -Q --ddp=on --ddp-check=off --container-image="$CLUSTER_HOME/good" -N2)
    local show=(sh -c 'echo "${RANK-none} ${MASTER_PORT-none}"')
    for order in before after; do
        list_container_plugin "$order"
        launch "${step[@]}" "${show[@]}"
        assert_count "$output" '^[01] 2[0-9]{4}$' 2
        launch MASTER_PORT=12345 "${step[@]}" "${show[@]}"
        assert_lines '0 12345' '1 12345'
        launch MASTER_PORT=12345 "${step[@]}" --gres=gpu:2 "${show[@]}"
        assert_lines 'none 12345' 'none 12345'
        launch "${step[@]}" --ddp-env=none "${show[@]}"
        assert_lines 'none none' 'none none'
    done
}

@test "the program stays in its container, with no right that it lacked, and no descriptor but the tap" {
    local look=(--container-image="$CLUSTER_HOME/good" -n1 --gres=gpu:1
        sh -c 'pwd; ls / /proc/$$/fd; while read -r line; do case $line in Cap*|Uid*) echo $line; esac; done </proc/self/status')
    for order in before after; do
        list_container_plugin "$order"
        launch srun -Q "${look[@]}"
        plain=$(grep -v ^/proc <<<"$output")
        assert_contains "$plain" CapEff
        launch srun -Q --ddp=on "${look[@]}"
        assert_healthy
        assert_equal "$(grep -v '^/proc\|^999$' <<<"$output")" "$plain"
    done
}

@test "a check is reused only for the same image" {
    require_companion apptainer
    list_container_plugin after
    write_script steps <<'EOF'
#!/bin/sh
step() {
    srun --ddp-report=r.json "$@" true 2>/dev/null
    echo "$? $(jq -r '.checks[] | select(.name == "gpu") | .status' r.json)"
}
step
step --container-image="$PWD/good"
step --container-image="$PWD/good"
step apptainer exec good
step apptainer exec good
step apptainer exec broken
step
step --container-image="$PWD/broken"
EOF
    launch "$STAND_INS" "$BROKEN_NCCL" salloc -Q --ddp=on -N2 --ntasks-per-node=1 --gres=gpu:1 ./steps
    assert_equal "$(xargs -d '\n' printf '%s,' <<<"$output")" \
        '0 pass,0 pass,0 reused,0 pass,0 reused,75 pass,0 pass,75 pass,'
}

@test "under apptainer exec the image is checked, and the variables arrive, however it is contained" {
    require_companion apptainer
    on_cluster mksquashfs good good.squashfs -quiet -no-progress -processors 1
    for words in 'apptainer exec good' 'singularity -q exec --cleanenv -B /mnt/src good' \
        'apptainer exec --containall -B /dev/shm good' 'apptainer exec -e good.squashfs'; do
        echo "$words"
        # shellcheck disable=SC2086 # They are several words.
        launch "${STEP[@]}" $words sh -c "$RANKS"
        assert_checked_ranks
    done
    launch "$STAND_INS" "APPTAINERENV_$BROKEN_NCCL" "${STEP[@]}" apptainer exec --cleanenv broken true
    assert_image_refused
    assert_clean
}

@test "Apptainer's status for a missing image or program stays" {
    require_companion apptainer
    for words in 'nowhere.sif true' 'good nothing' 'good /etc/passwd'; do
        # shellcheck disable=SC2086 # They are several words.
        launch srun -Q -n2 apptainer exec $words
        plain=$status
        # shellcheck disable=SC2086
        launch srun -Q --ddp=on -n2 apptainer exec $words
        assert_failed
        assert_status "$plain"
        refute_contains "$(grep -v '^ddp: error: cannot run ' <<<"$stderr")" 'ddp: error'
    done
    assert_clean
}

@test "an image whose C library cannot run the probe is checked with the host's" {
    list_container_plugin after
    cp -a "$CLUSTER_HOME"/{good,bare}
    find "$CLUSTER_HOME/bare" -name 'libc.so*' -delete
    # Only a static program runs there, and it refuses to be run so.
    cp "$DDP_PREFIX/libexec/spank-ddp/ddp-starter" "$CLUSTER_HOME/bare/bin/static"
    launch "${STEP[@]}" --container-image="$CLUSTER_HOME/bare" static
    assert_contains "$stderr" 'not to be run by hand'
    assert_report '.checks[] | select(.name == "nccl") | .status' pass
}

@test "with a runtime that cannot be followed, the output says that the host was checked" {
    write_script shifter <<<$'#!/bin/sh\nexit 0'
    write_script wrapper.sh <<<$'#!/bin/sh\nif false; then podman run image python train.py; fi'
    for command in './shifter python train.py' ./wrapper.sh; do
        # shellcheck disable=SC2086 # They are several words.
        launch "$STAND_INS" "${STEP[@]}" $command
        assert_status 0
        assert_matches "$stderr" "^ddp: warning: the host's libraries were checked, .* (shifter|podman) starts"
        refute_matches "$stderr" '^ddp: ok'
        assert_report '.findings[].kind' host_libraries
    done
}

@test "a container runs on a spare, and a postmortem checks the image" {
    require_companion apptainer
    launch APPTAINERENV_DDP_SIM_FAULTS=flip_kernel@n1 salloc -Q -N2 --ddp-spares=1 --no-kill --gres=gpu:1 \
        srun --ddp=on --ddp-postmortem=on apptainer exec good sh -c 'echo $SLURMD_NODENAME; exit 3'
    assert_equal "$status $output" '3 n2'
    assert_matches "$stderr" '^ddp: the spare n2 takes the place of n1: '
    assert_matches "$stderr" '^ddp: postmortem: GPUs and links pass now, after '
}

#!/usr/bin/env bats
# launchers.bats - launchers and variables that only a running process shows.
#
# shellcheck disable=SC2016,SC2154 # The cluster's shells expand these; "run" sets stderr.

load watch

# Only a launcher's name and flags matter here; tests/frameworks has the real ones.
setup_file() {
    require_stand_ins
    start_cluster --nodes 2 --gpus 2
    write_script torchrun <<'END'
#!/usr/bin/python3
import os, time
while not os.path.exists(os.environ["SLURM_JOB_NAME"] + ".end"):
    time.sleep(0.2)
END
    cp -p "$CLUSTER_HOME"/{torchrun,accelerate}
    cp -p "$CLUSTER_HOME"/{torchrun,train.py}
}
teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

TWO='./torchrun --nnodes=2 --master_addr=n1'

# step NAME SRUN_ARGUMENT... - in the background.
step() {
    begin "$1" env "$STAND_INS" srun -Q -J "$1" --ddp=on --ddp-check=off --ddp-report="$1.json" "${@:2}"
}

@test "a launcher that is sure to hang is refused, whatever starts it, and its cure is left in peace" {
    printf 'distributed_type: MULTI_GPU\nmachine_rank: 0\nnum_machines: 2\nnum_processes: 2\n' >"$CLUSTER_HOME/two.yaml"
    step shell -N2 bash -c "R=\$(echo 0); $TWO --node_rank=\$R train.py; true"
    step python -N2 python3 -c "import subprocess; subprocess.run('$TWO train.py'.split())"
    step file -N2 ./accelerate launch --config_file two.yaml --main_process_ip n1 train.py
    step own-host -N2 bash -c './torchrun --nnodes=2 --rdzv_backend=c10d --rdzv_endpoint=$(hostname):2000 train.py'
    step cured -N2 bash -c "$TWO --node_rank=\$SLURM_PROCID train.py; true"
    for step in shell python file; do
        conclude "$step"
        assert_status 78
        assert_count "$output" '^ddp: error: (torchrun|accelerate) is told .* so all 2 copies of it are node 0' 1
        assert_outcome "$step" '[.status, .findings[].kind]' '[78,"same_node_rank"]'
    done
    conclude own-host
    assert_status 78
    assert_contains "$output" 'each node waits on its own'
    finish cured
    assert_status 0
    assert_equal "$(remarks "$output")" ''
    assert_clean
}

@test "a wrapper that picks one GPU, or an interface that no node has, is warned of with the cure" {
    step picked -w n1 -n2 --gres=gpu:2 sh -c 'CUDA_VISIBLE_DEVICES=$SLURM_LOCALID exec ./train.py'
    step gloo -N2 sh -c 'export GLOO_SOCKET_IFNAME=bond1; ./train.py'
    step bound -w n2 -n2 --gres=gpu:2 --ddp-bind=single sh -c ./train.py
    await_words picked 'on n1 has LOCAL_RANK=1, but only 1 GPU in its CUDA_VISIBLE_DEVICES=1'
    await_words picked --ddp-bind=single
    await_words gloo 'GLOO_SOCKET_IFNAME=bond1 fits no interface on'
    await_words gloo 'choose among eth0'
    for step in picked gloo bound; do
        finish "$step"
        assert_status 0
    done
    assert_outcome picked '[.findings[].kind]' '["local_rank_past_gpus"]'
    assert_outcome bound .findings '[]'
}

#!/usr/bin/env bats
# JAX, which reads Slurm's variables itself.
# shellcheck disable=SC2154 # bats's "run" sets stderr.

load examples

setup_file() { start_with_examples --nodes 2 --gpus 4; }
teardown_file() { stop_cluster; }
teardown() { reset_cluster; }

@test "JAX still forms one world" {
    run_gpu_batch --ntasks-per-node=1 --gpus-per-node=1 jax.sbatch
    assert_status 0
    assert_world "$output" n1 n2
    assert_only_ok "$stderr"
    assert_clean
}

@test "two JAX steps at once in one job are two worlds" {
    write_script together <<'END'
#!/bin/bash
echo "$JAX_COORDINATOR_PORT" >"port.$SLURM_STEP_ID"
until [[ -s port.0 && -s port.1 ]]; do sleep 0.1; done
exec python train_jax.py
END
    write_script two.sbatch <<'END'
#!/bin/bash
#SBATCH --ddp=on -N2 --ntasks-per-node=2
srun --exact -n2 --ntasks-per-node=1 -o first.out ./together &
srun --exact -n2 --ntasks-per-node=1 -o second.out ./together && wait $!
END
    run_batch two.sbatch
    assert_status 0
    assert_world "$(<"$CLUSTER_HOME/first.out")" n1 n2
    assert_world "$(<"$CLUSTER_HOME/second.out")" n1 n2
    assert_count "$(sort -u "$CLUSTER_HOME"/port.*)" '^[0-9]+$' 2
}

@test "JAX finds rank 0 on the last node" {
    printf '%s\n' n2 n1 >"$CLUSTER_HOME/hosts"
    run --separate-stderr on_cluster env SLURM_HOSTFILE=hosts \
        srun --ddp=on -n2 --distribution=arbitrary python train_jax.py
    assert_status 0
    assert_world "$output" n2 n1
}

@test "the user's own coordinator port or address is kept" {
    run --separate-stderr on_cluster env JAX_COORDINATOR_PORT=4321 \
        srun --ddp=on -N2 printenv JAX_COORDINATOR_ADDRESS
    assert_equal "$output" $'n1:4321\nn1:4321'
    run --separate-stderr on_cluster env JAX_COORDINATOR_ADDRESS=n1:1234 \
        srun --ddp=on -N2 printenv JAX_COORDINATOR_ADDRESS
    assert_equal "$output" $'n1:1234\nn1:1234'
}

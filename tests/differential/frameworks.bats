#!/usr/bin/env bats
# frameworks.bats - job scripts for real frameworks do the same with the flag as without.

load differential

setup_file() {
    require_extras
    start_clusters
}

teardown_file() { in_each_way stop_cluster; }
teardown() { [[ -n ${BATS_TEST_COMPLETED-} ]] || in_each_way reset_cluster; }

# bats test_tags=long
@test "torchrun with a rendezvous of its own" { compare torchrun-c10d; }
@test "torchrun in bash -c, told its node's rank" { compare torchrun-in-shell; }
@test "a separate torchrun on each node" { compare torchrun-per-node; }
# bats test_tags=long
@test "mp.spawn in a step of one task" { compare mp-spawn; }
# bats test_tags=long
@test "accelerate launch for one process" { compare accelerate-launch; }
# bats test_tags=long
@test "two Accelerate trials in one task" { compare accelerate-trials; }
@test "Ignite, with a task for each GPU" { compare ignite; }
# bats test_tags=long
@test "Ignite under --ntasks-per-gpu=1" { compare ignite-bound; }
@test "a Hydra sweep in one step" { compare hydra-multirun; }
@test "a Hydra sweep that submits a job for each run" { compare hydra-submitit; }

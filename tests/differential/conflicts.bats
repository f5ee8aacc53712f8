#!/usr/bin/env bats
# conflicts.bats - scripts with which released behaviour conflicts, and the one flag that cures each.

load differential

setup_file() { start_clusters; }
teardown_file() { in_each_way stop_cluster; }
teardown() { [[ -n ${BATS_TEST_COMPLETED-} ]] || in_each_way reset_cluster; }

@test "a program that always takes its first GPU, under --gpus-per-task=1" { compare first-device; }
@test "tasks that would join a world if they saw RANK" { compare independent-tasks; }
@test "RANK is a setting of the model's" { compare own-meaning-of-rank; }
@test "the other tasks are to finish when one fails" { compare one-task-may-fail; }
@test "tasks that Slurm spreads unevenly over the GPUs" { compare uneven-tasks; }
@test "WORLD_SIZE counts workers, and each node's task has no more than one GPU" { compare workers-with-one-gpu; }

#!/usr/bin/env bats
# ray.bats - a job script for Ray does the same with the flag as without.
#
# Ray gives up if its agents need more than 15 s to start, and has no setting for that. So it cannot
# run on a loaded machine.

# bats file_tags=alone

load differential

setup_file() {
    require_extras
    start_clusters
}

teardown_file() { in_each_way stop_cluster; }

@test "Ray runs in a step in the background, and the script drives it" { compare ray; }

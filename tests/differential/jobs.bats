#!/usr/bin/env bats
# jobs.bats - job scripts that need no framework do the same with the flag as without.

load differential

build_mpi_programs() {
    mpicc -o "$CLUSTER_HOME/mpi_sum" "$DDP_SOURCE/tests/cluster/programs/mpi_sum.c"
    cc -o "$CLUSTER_HOME/pmi2_ring" "$DDP_SOURCE/tests/cluster/programs/pmi2_ring.c" -lpmi2
    chmod 755 "$CLUSTER_HOME"/{mpi_sum,pmi2_ring}
}

setup_file() {
    start_clusters
    in_each_way build_mpi_programs
}

teardown_file() { in_each_way stop_cluster; }
teardown() { [[ -n ${BATS_TEST_COMPLETED-} ]] || in_each_way reset_cluster; }

@test "every job script is compared" {
    assert_equal "$(sed -n 's/^@test.* { compare \(.*\); }$/\1.sbatch/p' "$BATS_TEST_DIRNAME"/*.bats | sort)" \
        "$(find "$JOBS" -type f -printf '%f\n' | sort)"
}

@test "serial work with no step" { compare serial-script; }
@test "one GPU, and no step" { compare serial-on-a-gpu; }
@test "make -j4 in a job of four tasks" { compare parallel-make; }
@test "an array whose elements each run one step" { compare array; }
@test "steps whose output is captured, piped or sent to a file" { compare captured-output; }
@test "labelled output, and a file for each task" { compare labelled-steps; }
@test "--export=NONE" { compare clean-environment; }
@test "more one-task steps than the job has tasks" { compare task-farm; }
@test "a step in the background for each GPU" { compare trial-per-gpu; }
@test "a server and its clients under --multi-prog" { compare multi-prog; }
@test "one step across two components" { compare heterogeneous; }
@test "data is unpacked on each node, used and removed" { compare staging; }
@test "a program is broadcast, and stays on the nodes" { compare sbcast; }
@test "a step that watches the nodes runs beside the training" { compare monitor; }
@test "the script passes a signal on, and the tasks save their state" { compare checkpoint-signal; }
@test "a step that fails once is run again" { compare retry-loop; }
@test "ranks that read only Slurm's variables" { compare slurm-variables; }
@test "a wrapper script turns Slurm's variables into PyTorch's" { compare exporting-wrapper; }
@test "the same in bash -c, with a numeric address" { compare inline-shell; }
@test "pretraining, tuning and evaluation all use one port" { compare stages-on-one-port; }
@test "a step for each node, which is told its place in a larger world" { compare launcher-per-node; }
@test "the script exports each rank's variables, and starts a step for each" { compare step-per-rank; }
@test "two worlds at once, each on some of the nodes" { compare part-of-the-job; }
@test "each node's task starts a worker for each GPU" { compare workers-per-node; }
@test "the script starts its ranks with &" { compare background-ranks; }
@test "rank 0 submits a job that must work alone" { compare evaluation-job; }
@test "the job submits its own continuation" { compare chain; }
@test "a driver task starts the real step" { compare nested-step; }
@test "Open MPI under srun" { compare mpi-pmix; }
@test "Open MPI on nodes with unequal numbers of tasks" { compare mpi-uneven; }
@test "a PMI-2 program" { compare mpi-pmi2; }
@test "mpirun starts the ranks" { compare mpirun; }
@test "tasks that each start MPI by themselves, or not at all" { compare mpi-singletons; }

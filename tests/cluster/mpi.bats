#!/usr/bin/env bats
# mpi.bats - real Open MPI and PMI-2 programs still work under --ddp=on.
#
# shellcheck disable=SC2154 # "run" sets stderr.

load steps

setup_file() {
    start_cluster --nodes 2
    mpicc -o "$CLUSTER_HOME/mpi_sum" "$BATS_TEST_DIRNAME/programs/mpi_sum.c"
    cc -o "$CLUSTER_HOME/pmi2_ring" "$BATS_TEST_DIRNAME/programs/pmi2_ring.c" -lpmi2
    chmod 755 "$CLUSTER_HOME"/{mpi_sum,pmi2_ring}
}

teardown_file() { stop_cluster; }
teardown() { reset_step_cluster; }

# Spares Open MPI its search for fabrics, and the machine its busy waiting.
OVER_TCP=(OMPI_MCA_pml=ob1 'OMPI_MCA_btl=self,tcp' OMPI_MCA_mpi_yield_when_idle=1)
# Open MPI 6 joins the ranks of one node only through lo, on which version 4 fails.
[[ $(mpirun --version) == *') '[1-5].* ]] || OVER_TCP+=('OMPI_MCA_btl_tcp_if_include=eth0,lo')

@test "an Open MPI program uses PMIx after the check has" {
    require_pmix
    launch "${OVER_TCP[@]}" srun --ddp=on --ddp-report=report.json --mpi=pmix -N2 --ntasks-per-node=2 ./mpi_sum
    assert_lines '4 ranks sum to 6'
    assert_healthy
    assert_report .bootstrap pmix
}

@test "Open MPI's asynchronous modex has PMIx to itself" {
    require_pmix
    launch "${OVER_TCP[@]}" OMPI_MCA_pmix_base_async_modex=1 \
        srun --ddp=on --ddp-report=report.json --mpi=pmix -N2 ./mpi_sum
    assert_lines '2 ranks sum to 1'
    assert_report .bootstrap direct
}

@test "a PMI-2 program works under --mpi=pmi2" {
    launch srun --ddp=on --ddp-report=report.json --mpi=pmi2 -N2 --ntasks-per-node=2 ./pmi2_ring
    assert_lines '0 from-1' '1 from-2' '2 from-3' '3 from-0'
    assert_healthy
    assert_report .bootstrap direct
}

@test "mpirun in a --ddp=on job starts its daemons and ranks undisturbed" {
    launch "${OVER_TCP[@]}" salloc --ddp=on -N2 --ntasks-per-node=2 \
        mpirun --bind-to none sh -c "$SHOW RANK MASTER_ADDR; exec ./mpi_sum"
    assert_lines '- -' '- -' '- -' '- -' '4 ranks sum to 6'
    assert_silent
    run_batch --ddp=on -N2 --wrap "${OVER_TCP[*]} mpirun --bind-to none -n 2 --map-by node ./mpi_sum"
    assert_lines '2 ranks sum to 1'
    assert_silent
}

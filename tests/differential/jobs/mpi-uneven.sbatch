#!/bin/bash
# Deserves: n1 has 2 ranks and n2 has 1
#SBATCH -N2 -n3
set -e
srun --mpi=pmix ../mpi_sum

#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
set -e
srun --mpi=pmix ../mpi_sum

#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-node=2
set -e
mpirun --bind-to none ../mpi_sum

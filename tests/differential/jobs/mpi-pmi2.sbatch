#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
set -e
export SLURM_MPI_TYPE=pmi2
srun ../pmi2_ring

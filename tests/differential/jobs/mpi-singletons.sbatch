#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
srun sh -c 'echo "launcher: ${PMIX_RANK-}${PMI_RANK-}${SLURM_MPI_TYPE-}."'

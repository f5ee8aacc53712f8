#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
set -e
srun --label sh -c 'echo "on $SLURMD_NODENAME"'
srun --output=task-%t.log -e ../stderr printenv SLURM_LOCALID

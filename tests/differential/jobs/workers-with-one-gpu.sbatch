#!/bin/bash
# Cure: --ddp-env=node
#SBATCH -N2 --ntasks-per-node=1
set -e
export WORLD_SIZE=4
srun sh -c 'echo "node $SLURM_NODEID starts $((WORLD_SIZE / SLURM_NNODES)) workers"'

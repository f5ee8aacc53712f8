#!/bin/bash
#SBATCH -N3 --ntasks-per-node=1 --gres=gpu:1
set -e
MASTER_ADDR=$(hostname -i)
export MASTER_ADDR MASTER_PORT=6123
srun --kill-on-bad-exit=1 --wait=60 bash -c \
    'cd "$PROGRAMS" && RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS ./ranks.py env'

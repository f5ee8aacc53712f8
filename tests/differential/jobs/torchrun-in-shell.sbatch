#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500
srun bash -c 'cd "$PROGRAMS" && torchrun --nnodes=$SLURM_NNODES --node_rank=$SLURM_PROCID \
    --master_addr=$MASTER_ADDR --master_port=$MASTER_PORT torch_sum.py'

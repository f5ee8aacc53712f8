#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
head=$(srun -N1 -n1 -w n1 hostname -i)
srun torchrun --nnodes 2 --nproc_per_node 1 --rdzv_id "$SLURM_JOB_ID" --rdzv_backend c10d \
    --rdzv_endpoint "$head:29500" "$PROGRAMS/torch_sum.py"

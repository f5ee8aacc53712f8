#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
# It is chance whether the agent that hosts the store ends before the other has closed the
# rendezvous, which then warns. So only PyTorch's errors are compared.
export TORCH_LOGS=-distributed TORCH_CPP_LOG_LEVEL=ERROR
head=$(srun -N1 -n1 -w n1 hostname -i)
srun torchrun --nnodes 2 --nproc_per_node 1 --rdzv_id "$SLURM_JOB_ID" --rdzv_backend c10d \
    --rdzv_endpoint "$head:29500" "$PROGRAMS/torch_sum.py"

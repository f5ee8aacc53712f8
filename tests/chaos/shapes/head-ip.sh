#!/bin/bash
# The head's address comes from a step of its own, as in torchtitan's script.
mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
address=$(srun -N1 -n1 -w "${hosts[0]}" hostname --ip-address)
srun torchrun --nnodes "${#hosts[@]}" --nproc_per_node 1 --rdzv_id 7 --rdzv_backend c10d \
    --rdzv_endpoint "$address:29777" "${@:2}"

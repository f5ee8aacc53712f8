#!/bin/bash
# The batch host's own name is the endpoint, as in AWS's scripts.
flags=(--nproc_per_node=1 --nnodes="$SLURM_JOB_NUM_NODES" --rdzv_id="$SLURM_JOB_ID"
    --rdzv_backend=c10d --rdzv_endpoint="$(hostname)")
srun --label torchrun "${flags[@]}" "${@:2}"

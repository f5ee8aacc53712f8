#!/bin/bash
# Static ranks inside bash -c, under --kill-on-bad-exit, as in BigScience's scripts.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n1)
start="python -u -m torch.distributed.run --nproc_per_node 1 --nnodes $SLURM_NNODES --master_addr $first"
srun --wait=60 --kill-on-bad-exit=1 bash -c "$start --master_port 29777 --node_rank \$SLURM_PROCID ${*:2}"

#!/bin/bash
# A task for each rank, with the master exported by hand, as universities' guides have it.
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n1)
export MASTER_ADDR MASTER_PORT=29777
srun "$@"

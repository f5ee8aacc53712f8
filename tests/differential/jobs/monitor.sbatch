#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gpus-per-node=1
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500
echo watching >../watched
srun --overlap tail -f ../watched &>../monitor.log &
until [[ $(grep -cs watching ../monitor.log) == 2 ]]; do sleep 0.1; done
srun --overlap "$PROGRAMS/ranks.py" flags "$MASTER_ADDR" "$MASTER_PORT"
scancel "$SLURM_JOB_ID.0"
grep ^ddp: ../monitor.log >&2 || true

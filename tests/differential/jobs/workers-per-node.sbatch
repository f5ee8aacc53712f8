#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:2 -c4
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500 WORLD_SIZE=4
srun "$PROGRAMS/node_workers.py"

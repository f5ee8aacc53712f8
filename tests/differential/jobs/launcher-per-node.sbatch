#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500
for node in 0 1; do
    srun -N1 -n1 --relative=$node "$PROGRAMS/ranks.py" told $node 2 "$MASTER_ADDR" "$MASTER_PORT" &
done
wait

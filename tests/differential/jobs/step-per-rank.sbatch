#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500 WORLD_SIZE=2
rank=0
for node in $(scontrol show hostnames); do
    RANK=$rank srun -N1 -n1 -w "$node" "$PROGRAMS/ranks.py" env &
    rank=$((rank + 1))
done
wait

#!/bin/bash
#SBATCH -N1 --gres=gpu:2 -c4
set -e
export MASTER_ADDR=localhost MASTER_PORT=29500 WORLD_SIZE=2
for rank in 0 1; do
    RANK=$rank CUDA_VISIBLE_DEVICES=$rank "$PROGRAMS/ranks.py" env &
done
wait

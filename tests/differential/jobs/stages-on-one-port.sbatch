#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
export MASTER_ADDR=n1 MASTER_PORT=29500
for stage in pretrain tune evaluate; do
    srun "$PROGRAMS/ranks.py" flags "$MASTER_ADDR" "$MASTER_PORT" | sed "s/^/$stage: /"
done

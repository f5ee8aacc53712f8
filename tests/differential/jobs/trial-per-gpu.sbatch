#!/bin/bash
#SBATCH -N1 -n2 --gres=gpu:2
set -e
for seed in 1 2; do
    srun -n1 --exact --gres=gpu:1 sh -c "echo seed $seed on \$SLURM_GPUS_ON_NODE GPU" &
done
wait

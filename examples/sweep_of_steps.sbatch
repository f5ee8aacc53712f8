#!/bin/bash
# Optuna: two trials at a time, each a step on two GPUs. Arguments go to the sweep.
#SBATCH --ddp=on
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4

python sweep_of_steps.py --at-once=2 "$@" -- \
    srun --exact --ntasks=2 --ntasks-per-node=2 --gpus-per-node=2 python train_lightning.py

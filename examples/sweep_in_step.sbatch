#!/bin/bash
# Optuna: one trial after another, each on both GPUs. Arguments go to the sweep.
#SBATCH --ddp=on
#SBATCH --nodes=1
#SBATCH --gpus-per-node=2
#SBATCH --ntasks-per-node=2

srun python sweep_in_step.py "$@"

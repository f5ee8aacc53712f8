#!/bin/bash
# Accelerate: one task for each GPU, and no "accelerate launch".
#SBATCH --ddp=on
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4

srun python train_accelerate.py

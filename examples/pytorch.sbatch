#!/bin/bash
# PyTorch through env://: one task for each GPU, and no launcher.
#SBATCH --ddp=on
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4

srun python train.py

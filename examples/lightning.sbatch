#!/bin/bash
# Lightning: one task for each GPU.
#SBATCH --ddp=on
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4

srun python train_lightning.py

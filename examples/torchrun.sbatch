#!/bin/bash
# torchrun with no flags: one task for each node, which starts a rank for each GPU.
#SBATCH --ddp=on
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4

srun torchrun train.py

#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-node=2 -c2
set -e
srun "$PROGRAMS/ranks.py" slurm

#!/bin/bash
# Cure: --ddp-env=none
# Deserves: n2 has only 1 CPU for 2 GPUs
#SBATCH -N2 -n4 --gres=gpu:2
set -e
srun "$PROGRAMS/ranks.py" slurm

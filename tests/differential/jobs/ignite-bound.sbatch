#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -N1 --gpus=2 --ntasks-per-gpu=1
set -e
export PYTHONPATH=/mnt/frameworks/extras
srun -n2 python "$PROGRAMS/ignite_sum.py"

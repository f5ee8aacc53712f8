#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:1
set -e
export PYTHONPATH=/mnt/frameworks/extras
srun python "$PROGRAMS/ignite_sum.py"

#!/bin/bash
#SBATCH -n1 --gres=gpu:2 -c2
set -e
srun python "$PROGRAMS/torch_sum.py" spawn

#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -n1 --gres=gpu:1 -c2
set -e
srun bash -c 'python "$0" a & python "$0" b && wait $!' "$PROGRAMS/accelerate_trial.py"

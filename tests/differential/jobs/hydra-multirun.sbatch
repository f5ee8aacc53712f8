#!/bin/bash
#SBATCH -n1 --gres=gpu:1
set -e
export PYTHONPATH=/mnt/frameworks/extras
srun python "$PROGRAMS/hydra_app.py" --multirun +rate=1,2 +results=. hydra.sweep.dir=/tmp/sweep |
    cut -d] -f3

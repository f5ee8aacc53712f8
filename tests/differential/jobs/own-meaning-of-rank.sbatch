#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -n1 --gres=gpu:1
set -e
export RANK=16
srun sh -c 'echo "adapter of rank $RANK"'

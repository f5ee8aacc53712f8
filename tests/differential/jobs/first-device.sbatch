#!/bin/bash
# Cure: --ddp-bind=none
#SBATCH -N1 -n2 --gpus-per-task=1
set -e
srun sh -c 'echo "cuda:0 is GPU ${CUDA_VISIBLE_DEVICES%%,*}"'

#!/bin/bash
#SBATCH --gres=gpu:1 -c2
set -e
echo "using $CUDA_VISIBLE_DEVICES" | tee device
"$PROGRAMS/ranks.py" either

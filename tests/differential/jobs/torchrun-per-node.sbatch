#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -N2 --ntasks-per-node=1
set -e
srun torchrun --no-python printenv WORLD_SIZE

#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -N2 --ntasks-per-node=1
set -e
srun "$PROGRAMS/ranks.py" either

#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --export=NONE
set -e
unset SLURM_EXPORT_ENV
srun /mnt/src/tests/differential/programs/ranks.py slurm

#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
srun sh -c '[ "$SLURM_PROCID" != 0 ] ||
    sbatch -Q -N1 -n1 -o evaluation.log --wrap "$PROGRAMS/ranks.py either"'
echo submitted

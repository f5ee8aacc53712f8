#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
sbcast "$PROGRAMS/ranks.py" /tmp/ranks.py
srun /tmp/ranks.py slurm

#!/bin/bash
#SBATCH -N1 -n2
#SBATCH hetjob
#SBATCH -N2 --ntasks-per-node=2
set -e
srun "$PROGRAMS/ranks.py" flags n1 29600 : "$PROGRAMS/ranks.py" flags n1 29600

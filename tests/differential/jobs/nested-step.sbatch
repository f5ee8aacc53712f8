#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
set -e
srun -N1 -n1 --overlap sh -c 'srun --overlap -N2 -n4 "$PROGRAMS/ranks.py" flags n1 29700'

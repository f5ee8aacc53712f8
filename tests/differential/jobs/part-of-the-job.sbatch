#!/bin/bash
#SBATCH -N3 --ntasks-per-node=2
set -e
srun -N2 -n4 -w n2,n3 "$PROGRAMS/ranks.py" slurm &
srun -N1 -n2 -w n1 "$PROGRAMS/ranks.py" slurm
wait

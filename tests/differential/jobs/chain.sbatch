#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
echo "round ${ROUND:=1}" >>rounds
srun "$PROGRAMS/ranks.py" slurm
((ROUND == 2)) ||
    ROUND=2 sbatch -Q --dependency="afterok:$SLURM_JOB_ID" --open-mode=append -o ../stdout -e ../stderr "$0"

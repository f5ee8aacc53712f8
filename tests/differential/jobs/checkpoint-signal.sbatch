#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
srun bash -c 'trap "echo saved; exit" USR1; touch "up.$SLURM_PROCID"; while :; do sleep 0.1 & wait; done' 2>&1 |
    grep -x saved &
until [[ -e up.0 && -e up.1 ]]; do sleep 0.1; done
scancel --signal=USR1 "$SLURM_JOB_ID.0"
wait

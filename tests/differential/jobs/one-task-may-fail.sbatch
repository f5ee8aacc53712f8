#!/bin/bash
# Cure: --ddp-env=none
#SBATCH -N2 --ntasks-per-node=1
set -e
export SLURM_DDP_GRACE=1 # in place of a minute
srun sh -c '[ "$SLURM_PROCID" = 0 ] || exit 1; sleep 4; echo finished' 2>/dev/null || true

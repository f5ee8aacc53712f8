#!/bin/bash
# Optuna: independent trials, one at a time on each GPU. Arguments go to the sweep.
#SBATCH --ddp=on
#SBATCH --ddp-env=none
#SBATCH --nodes=1
#SBATCH --gpus-per-node=2
#SBATCH --ntasks-per-node=2

# A step for each GPU, since Lightning would take the tasks of one step for ranks.
steps=()
for _ in $(seq "$SLURM_NTASKS"); do
    srun --exact --nodes=1 --ntasks=1 --ntasks-per-node=1 --gpus-per-node=1 \
        python sweep_per_gpu.py "$@" &
    steps+=($!)
done
for step in "${steps[@]}"; do
    wait "$step" || failed=1
done
exit "${failed:-0}"

#!/bin/bash
# Two nodes work and two stand by. After a node fails, the program resumes on a spare.
#SBATCH --ddp=on
#SBATCH --nodes=4
#SBATCH --ddp-spares=2
#SBATCH --ddp-restarts=1
#SBATCH --no-kill
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4

srun python train_resumable.py "checkpoint-$SLURM_JOB_ID.pt" "$@"

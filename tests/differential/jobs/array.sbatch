#!/bin/bash
#SBATCH --array=1-3 --gres=gpu:1
set -e
srun sh -c 'echo $((SLURM_ARRAY_TASK_ID * 7)) | tee "result.$SLURM_ARRAY_TASK_ID"'

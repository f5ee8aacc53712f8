#!/bin/bash
#SBATCH -n1 --gres=gpu:1
set -e
touch begun.earlier
srun accelerate launch --num_processes 1 --num_machines 1 --mixed_precision no --dynamo_backend no \
    "$PROGRAMS/accelerate_trial.py" only | grep ^trial

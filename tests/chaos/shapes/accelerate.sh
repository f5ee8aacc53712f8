#!/bin/bash
# The launcher is in an exported variable, as in Accelerate's script.
first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n1)
export START="accelerate launch --multi_gpu --num_machines $SLURM_NNODES --num_processes $SLURM_NNODES
    --rdzv_backend c10d --main_process_ip $first --main_process_port 29777"
export PROGRAM=${*:2}
# shellcheck disable=SC2016 # The task's shell expands them.
srun bash -c '$START --machine_rank $SLURM_PROCID $PROGRAM'

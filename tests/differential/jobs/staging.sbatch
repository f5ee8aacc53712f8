#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-node=2 -c2
set -e
echo sample >data
tar --mtime=@0 -cf data.tar data
srun --ntasks-per-node=1 -n2 mkdir -p /tmp/stage
srun --ntasks-per-node=1 -n2 tar -xf data.tar -C /tmp/stage
srun --ntasks-per-node=1 -n2 cp /tmp/stage/data /tmp/stage/copy
srun cat /tmp/stage/copy
srun "$PROGRAMS/ranks.py" slurm
srun --ntasks-per-node=1 -n2 rm -r /tmp/stage

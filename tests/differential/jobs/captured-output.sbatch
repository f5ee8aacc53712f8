#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
address=$(srun -N1 -n1 -w n1 hostname -i)
echo "address $address"
srun hostname | sort >hosts
echo hello | srun --input=0 -N1 -n1 tr a-z A-Z
srun -N1 -n1 -o table.csv -e ../stderr echo a,b

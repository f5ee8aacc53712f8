#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2
set -e
printf '%s\n' '0 echo server' '1-3 echo client %o' >roles
srun --multi-prog roles

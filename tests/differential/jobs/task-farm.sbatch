#!/bin/bash
#SBATCH -N2 -n4
set -e
seq 6 | xargs -P3 -I{} srun -Q -N1 -n1 --exact sh -c 'echo $(({} * {})) >square.{}'
cat square.*

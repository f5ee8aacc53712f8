#!/bin/bash
# Deserves: the job has 4 tasks, but the script never calls srun
#SBATCH -N1 -n4
set -e
printf 'all: a b c d\n%%:\n\t@echo $@ >$@\n' >rules
make -s -j4 -f rules
cat a b c d

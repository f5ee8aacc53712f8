#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1
set -e
for attempt in 1 2; do
    srun sh -c "exit $((attempt == 1 ? 3 : 0))" 2>/dev/null && break
    echo "attempt $attempt ended with $?"
done

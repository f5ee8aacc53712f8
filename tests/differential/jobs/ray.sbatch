#!/bin/bash
#SBATCH -N2 --ntasks-per-node=1 --gres=gpu:2 -c2
set -e
export PYTHONPATH=/mnt/frameworks/extras PATH=$PATH:/mnt/frameworks/extras/bin
# These keep Ray from turning to addresses outside: for its statistics, to find its own address
# (which rules out a second Ray node), and to learn in which cloud it runs.
export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
echo 'provider: {type: local}' >~/ray_bootstrap_config.yaml
RAY_AUTH_TOKEN=$(od -An -N16 -tx8 /dev/urandom | tr -d ' ')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token

head=$(srun -N1 -n1 -w n1 hostname -i)
rm -f ../head.log
srun -N1 -n1 -w n1 ray start --head --node-ip-address="$head" --port=6379 --include-dashboard=false \
    --num-cpus=1 --num-gpus=2 --object-store-memory=80000000 --block &>../head.log &
until grep -qs 'runtime started' ../head.log; do
    kill -0 $! || { cat ../head.log >&2 && exit 1; }
    sleep 0.2
done
python "$PROGRAMS/ray_tasks.py" "$head"
grep ^ddp: ../head.log >&2 || true

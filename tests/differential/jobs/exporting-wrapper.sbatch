#!/bin/bash
#SBATCH -N2 --ntasks-per-node=2 --gpus-per-task=1 -c2
set -e
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n1)
export MASTER_ADDR MASTER_PORT=$((10000 + SLURM_JOB_ID % 10000)) WORLD_SIZE=$SLURM_NTASKS
cat >wrapper <<'EOF'
#!/bin/bash
export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID
exec "$@"
EOF
chmod +x wrapper
srun ./wrapper "$PROGRAMS/ranks.py" env

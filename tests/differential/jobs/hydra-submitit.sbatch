#!/bin/bash
set -e
export PYTHONPATH=/mnt/frameworks/extras
python "$PROGRAMS/hydra_app.py" --multirun +rate=1,2 +results=. hydra/launcher=submitit_slurm \
    hydra.sweep.dir=../sweep hydra.launcher.gpus_per_node=1 >/dev/null
cat rate-*

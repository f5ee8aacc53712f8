"""An Optuna sweep of Lightning fits inside one step: every trial uses all the ranks.

Rank 0 owns the study. Start it with sweep_in_step.sbatch, or:

    srun --ddp=on --ntasks-per-node=2 python sweep_in_step.py
"""

import argparse
import os

import optuna
import torch
import torch.distributed as dist
from train_lightning import fit


def from_rank_zero(value: float) -> float:
    box = [value]
    dist.broadcast_object_list(box, src=0)
    return box[0]


def objective(trial: optuna.Trial) -> float:
    return fit(from_rank_zero(trial.suggest_float("lr", 0.01, 0.3, log=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Search for the best learning rate.")
    parser.add_argument("--trials", type=int, default=10)
    trials = parser.parse_args().trials

    # One group for all trials, which Lightning adopts. With a new group for each, a quick
    # rank can join the old group's store on the same port while rank 0 still holds it.
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")

    if dist.get_rank() == 0:
        study = optuna.create_study()
        study.optimize(objective, n_trials=trials)
        print(f"best of {len(study.trials)} trials: {study.best_params}")
    else:
        for _ in range(trials):
            fit(from_rank_zero(0.0))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

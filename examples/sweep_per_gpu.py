"""An Optuna sweep whose objective is written for one GPU: each GPU runs its own trials.

sweep_per_gpu.sbatch starts this once for each GPU, and the copies share the study through a
file. Only main() knows of that; the objective is as it would be on a workstation.
"""

import argparse
import os

import lightning
import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch.utils.data import DataLoader, TensorDataset
from train_lightning import Line


def objective(trial: optuna.Trial) -> float:
    inputs = torch.randn(256, 2)
    data = TensorDataset(inputs, 2 * inputs[:, :1] - 3 * inputs[:, 1:])
    trainer = lightning.Trainer(
        devices=1, max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(Line(trial.suggest_float("lr", 0.01, 0.3, log=True)), DataLoader(data, 16))
    return float(trainer.callback_metrics["loss"])


def main() -> None:
    parser = argparse.ArgumentParser(description="Search for the best learning rate.")
    parser.add_argument("--trials", type=int, default=5, help="on each GPU")
    trials = parser.parse_args().trials

    storage = JournalStorage(JournalFileBackend(f"sweep-{os.environ['SLURM_JOB_ID']}.log"))
    study = optuna.create_study(study_name="lr", storage=storage, load_if_exists=True)
    study.optimize(objective, n_trials=trials)
    print(f"GPU {os.environ['SLURM_STEP_GPUS']} ran {trials} trials; best: {study.best_params}")


if __name__ == "__main__":
    main()

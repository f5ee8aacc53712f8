"""An Optuna sweep with one srun for each trial, several at once. See sweep_of_steps.sbatch.

The command gets "--lr=VALUE" and prints "loss VALUE". Nothing here hands out ports:
each step gets its own.
"""

import argparse
import re
import subprocess
import sys

import optuna


def run_trial(command: list[str], trial: optuna.Trial) -> float:
    rate = trial.suggest_float("lr", 0.01, 0.3, log=True)
    output = subprocess.check_output([*command, f"--lr={rate}"], text=True)
    sys.stdout.write(output)
    return float(re.findall(r"^loss (\S+)$", output, re.MULTILINE)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Search for the best learning rate.")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--at-once", type=int, default=2, help="how many steps run together")
    parser.add_argument("command", nargs="+", help="after --, the command that runs one trial")
    arguments = parser.parse_args()

    study = optuna.create_study()
    study.optimize(
        lambda trial: run_trial(arguments.command, trial),
        n_trials=arguments.trials,
        n_jobs=arguments.at_once,
        catch=subprocess.CalledProcessError,
    )
    print(f"best of {len(study.trials)} trials: {study.best_params}")


if __name__ == "__main__":
    main()

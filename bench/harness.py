"""Throwaway clusters and interleaved measurements, for the rows in rows.py."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("DDP_BUILD", SOURCE / "build"))
CLUSTER_COMMAND = SOURCE / "tests/cluster/cluster"

_cluster_numbers = count()


@dataclass
class Run:
    started: float
    seconds: float
    status: int
    stdout: str
    stderr: str


class Cluster:
    def __init__(self, name: str, timer: "subprocess.Popen[str]") -> None:
        self.name = name
        self.timer = timer
        self.home = Path(self.control("dir").strip())

    def control(self, command: str, *words: str) -> str:
        return subprocess.check_output([CLUSTER_COMMAND, command, self.name, *words], text=True)

    def run(self, command: str | list[str], status: int = 0) -> Run:
        """Runs a command as the ordinary user. Any other status ends the benchmark."""
        assert self.timer.stdin and self.timer.stdout
        words = command.split() if isinstance(command, str) else command
        print(json.dumps(words), file=self.timer.stdin, flush=True)
        run = Run(**json.loads(self.timer.stdout.readline()))
        if run.status != status:
            raise SystemExit(f"{' '.join(words)} ended with status {run.status}:\n{run.stderr}")
        return run

    def report(self, srun_flags: str) -> Any:
        self.run(f"srun --ddp=on --ddp-report=report.json {srun_flags} true")
        return json.loads((self.home / "report.json").read_text())


@contextmanager
def cluster(
    nodes: int, plugin: bool = True, settings: str = "", gpus: int = 1, more: Sequence[str] = ()
) -> Iterator[Cluster]:
    name = f"bench-{os.getpid()}-{next(_cluster_numbers)}"
    options = ["--nodes", str(nodes), "--owner", str(os.getpid()), "--mount", f"{BUILD}:build"]
    # With GPU GRES configured, a step that asks for none looks for no driver.
    options += ["--gpus", str(gpus), *more]
    if plugin:
        options += ["--prefix", str(BUILD / "prefix"), "--plugin-args", settings]
    subprocess.run(
        [CLUSTER_COMMAND, "start", name, *options], check=True, stdout=subprocess.DEVNULL
    )
    try:
        with subprocess.Popen(
            [CLUSTER_COMMAND, "run", name, "python3", "/mnt/src/bench/timer.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as timer:
            yield Cluster(name, timer)
    finally:
        subprocess.run([CLUSTER_COMMAND, "stop", name], check=False)


def medians(repeats: int, measures: Sequence[Callable[[], float]]) -> list[float]:
    """Takes turns, starting each round one further on; the first round only warms up."""
    samples: list[list[float]] = [[] for _ in measures]
    for turn in range(repeats + 1):
        for step in range(len(measures)):
            index = (turn + step) % len(measures)
            samples[index].append(measures[index]())
    return [statistics.median(values[1:]) for values in samples]


@dataclass
class Row:
    what: str
    ours: float
    baseline: float | None  # without one, the bounds are for the figure and not for the ratio
    unit: str
    least: float = 0
    most: float = float("inf")

    def __str__(self) -> str:
        value = self.ours / self.baseline if self.baseline else self.ours
        unit = "x" if self.baseline else f" {self.unit}"
        bounds = [f"at least {self.least:g}{unit}"] if self.least else []
        bounds += [f"at most {self.most:g}{unit}"] if self.most != float("inf") else []
        verdict = "met" if self.least <= value <= self.most else "MISSED"
        cells = [
            self.what,
            f"{self.ours:.4g} {self.unit}",
            f"{self.baseline:.4g} {self.unit}" if self.baseline else "",
            f"{value:.2f}x" if self.baseline else "",
            ", ".join(bounds),
            verdict if bounds else "",
        ]
        return f"| {' | '.join(cells)} |"


def milliseconds(where: Cluster, command: str) -> Callable[[], float]:
    return lambda: where.run(command).seconds * 1000

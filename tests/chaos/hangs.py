"""Seeded steps that hang, and healthy ones, many at once. scripts/hangs runs this.

The faults are injected by tests/cluster/programs/hangs.py. A hang counts as named if the one
finding has exactly the rank with the fault. A healthy step must have no finding.
"""

import collections
import json
import os
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HARNESS = Path(__file__).resolve().parent.parent / "cluster/cluster"
PROGRAM = "/mnt/src/tests/cluster/programs/hangs.py"
RELEASES = ["2.26.2", "2.27.5", "2.28.9"]
SHAPES = [(1, 3), (3, 1), (2, 2), (2, 2), (3, 2)]  # nodes, and ranks on each
LIMIT, TARGET, PATIENCE = 10, 20, 300
GLOO_EVERY, LONG_EVERY = 10, 5


@dataclass
class Step:
    seed: int
    nodes: int
    each: int
    backend: str  # gloo, or a release of NCCL
    settings: dict[str, object]


def begin(seed: int, chance: random.Random) -> Step:
    backend = "gloo" if seed % GLOO_EVERY == 0 else chance.choice(RELEASES)
    step = Step(seed, *chance.choice(SHAPES), backend, {"seed": seed})
    step.settings |= {"rank": chance.randrange(step.nodes * step.each), "at": chance.randint(2, 9)}
    return step


def choose_hang(seed: int) -> Step:
    chance = random.Random(seed)
    step = begin(seed, chance)
    size, rank = step.nodes * step.each, step.settings["rank"]
    # gloo itself fails on a wrong size, and on a rank that has gone.
    faults = ["sleep", "spin", "loader"] + ["size", "exit"] * (step.backend != "gloo")
    fault = chance.choice(faults)
    places = ["world"] + ["pair"] * (size >= 4) + ["receive"] * (rank != 0)
    places += ["send"] * (rank != size - 1)
    step.settings |= {
        "fault": fault,
        "before": "world" if fault == "size" else chance.choice(places),
    }
    return step


def choose_healthy(seed: int) -> Step:
    chance = random.Random(-seed)
    step = begin(seed, chance)
    fault = chance.choice(["none", "save", "pause", "uneven", "spin", "sleep"])
    step.settings |= {"fault": fault, "work": 0.1, "every": chance.randint(30, 60)}
    step.settings["seconds"] = chance.uniform(1, 15 if fault == "save" else 6)
    # A slow rank takes twenty seconds to find.
    step.settings["steps"] = 250 if seed % LONG_EVERY == 1 else 30
    return step


def launch(cluster: str, home: Path, step: Step, name: str) -> tuple[int, str, float | None, list]:
    """Returns srun's status and output, the seconds from the fault to its finding, and those."""
    words = [HARNESS, "run", cluster, "env", "LD_LIBRARY_PATH=/mnt/sim-real"]
    words += [f"DDP_SIM_REAL_NCCL=/var/cache/spank-ddp/real-nccl/{step.backend}/lib/libnccl.so.2"]
    words += ["timeout", str(PATIENCE), "srun", "-Q", f"--ddp-hang={LIMIT}", "--ddp-check=off"]
    words += [f"--ddp-report={name}.json", f"-N{step.nodes}", f"--ntasks-per-node={step.each}"]
    if step.backend == "gloo":
        words += ["python", PROGRAM, "gloo"]
    else:
        words += [f"--gres=gpu:{step.each}", "/usr/bin/python3", PROGRAM, "nccl"]
    words += [f"{key}={value}" for key, value in step.settings.items()]
    output, told = "", None
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as srun:
        for line in srun.stdout:
            output += line
            if told is None and re.match("ddp: warning: (hang|collective mismatch)", line):
                told = time.time()
    report = json.loads((home / f"{name}.json").read_text())
    fault = home / f"fault.{report['job']}.0"
    seconds = told - float(fault.read_text()) if told and fault.exists() else None
    return srun.returncode, output, seconds, report.get("outcome", {}).get("findings", [])


def judge_hang(step: Step, status: int, seconds: float | None, findings: list) -> str:
    named = [re.search(r": ranks? (\S+) on \S+ (?!are all)", one["message"]) for one in findings]
    if any(match and match[1] != str(step.settings["rank"]) for match in named):
        return "WRONG RANK"
    if status != 124 or len(named) != 1 or not named[0] or seconds is None:
        return "NOT NAMED"
    return "named" if seconds <= TARGET else "named late"


def run(build: Path, kind: str, seed: int) -> tuple[str, float | None]:
    step = (choose_hang if kind == "hang" else choose_healthy)(seed)
    cluster = f"hangs-{os.getpid()}-{kind}{seed}"
    start = [HARNESS, "start", cluster, "--nodes", str(step.nodes), "--gpus", "3"]
    start += ["--owner", str(os.getpid()), "--prefix", build / "prefix"]
    subprocess.run([*start, "--sim", build / "tests/sim/lib"], check=True, capture_output=True)
    try:
        home = Path(subprocess.check_output([HARNESS, "dir", cluster], text=True).strip())
        status, output, seconds, findings = launch(cluster, home, step, kind)
    finally:
        subprocess.run([HARNESS, "stop", cluster], check=False)
    if kind == "hang":
        result = judge_hang(step, status, seconds, findings)
    else:
        result = "healthy" if status == 0 and not findings else "FALSE FINDING OR FAILURE"
    if result not in ("named", "healthy"):
        print(f"{result}: {step}, status {status}, after {seconds} s:\n{output}", flush=True)
    return result, seconds


def main() -> None:
    build, (hangs, healthy, first, jobs) = Path(sys.argv[1]), map(int, sys.argv[2:])
    steps = [("hang", first + n) for n in range(hangs)]
    steps += [("healthy", first + n) for n in range(healthy)]
    random.Random(0).shuffle(steps)
    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(lambda step: run(build, *step), steps))
    counts = collections.Counter(result for result, _ in results)
    times = sorted(seconds for result, seconds in results if result.startswith("named"))
    print(", ".join(f"{count} {result}" for result, count in sorted(counts.items())))
    if times:
        print(f"seconds to the finding: median {times[len(times) // 2]:.1f}, most {times[-1]:.1f}")
    is_good = counts["named"] >= 0.99 * hangs and counts["healthy"] == healthy
    sys.exit(not is_good or counts["WRONG RANK"] > 0)


main()

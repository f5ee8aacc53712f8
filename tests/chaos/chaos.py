"""Jobs that meet random faults. scripts/chaos runs this.

A run is wrong if the job hangs, has two attempts at work at once, blames a healthy node or starts
again after a cancel. It is also wrong if it does not finish although it met just one fault and kept
its batch host, or although the same job finishes without our options.
"""

import collections
import itertools
import os
import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from faults import CANCELS, CRASHES, HEALING, LASTING, LOSSES, OUTAGE, Cluster, Fault, inject

SHAPES = ["tasks", "head-ip", "own-host", "accelerate", "bash-c"]
TORCH_EVERY = 12
HANG_SECONDS, CONTROL_SECONDS, PENDING_SECONDS = 330, 60, 60
CGROUPS = ["--constrain-devices", "--conf", "ProctrackType=proctrack/cgroup"]
SITES = {
    "plain": [],
    "cgroup": CGROUPS,
    "PrivateData": ["--conf", "PrivateData=nodes,jobs"],
    "KillOnBadExit": ["--conf", "KillOnBadExit=1"],
}
SLURM = subprocess.getoutput("SLURM_CONF=/dev/null /usr/sbin/slurmd -V").split()[-1]
if int(SLURM.split(".")[0]) >= 24:
    SITES["stepmgr"] = [*CGROUPS, "--conf", "SlurmctldParameters=enable_stepmgr"]
    SITES["stepmgr"] += ["--conf", "PrologFlags=Contain"]

# A task prolog lets a GPU go bad between two steps.
JOB = """#!/bin/bash
printf '#!/bin/sh\\necho "export DDP_SIM_FAULTS=$(cut -c2- bad-gpus)"\\n' >prolog
chmod +x prolog
export SLURM_TASK_PROLOG=$PWD/prolog DDP_SIM_EVENTS=$PWD/events
bash /mnt/src/tests/chaos/shapes/{shape}.sh {python} /mnt/src/tests/chaos/train.py {backend}
echo $? >status
"""


@dataclass
class Job:
    seed: int
    shape: str
    torch: bool
    site: str
    working: int
    faults: list[Fault]

    def __str__(self) -> str:
        faults = " and ".join(map(str, self.faults))
        return f"seed {self.seed}: {'PyTorch ' * self.torch}{self.shape}, {self.site}, {faults}"

    def has(self, kinds: list[str], node: str | None = None) -> bool:
        return any(each.kind in kinds and node in (None, each.node) for each in self.faults)


def choose(seed: int) -> Job:
    dice = random.Random(seed)
    torch = seed % TORCH_EVERY == 0
    working = 2 if torch else 3

    def fault(kinds: list[str], moments: list[str]) -> Fault:
        kind, after = dice.choice(kinds), dice.choice(moments)
        if kind in [*CRASHES, *CANCELS] and after == "submission":
            after = "program"
        node = f"n{dice.randint(1, working + (not torch and dice.random() < 0.3))}"
        given_up = dice.choice([None, 0, dice.uniform(0, 3 * OUTAGE)])
        return Fault(kind, node, after, dice.uniform(0, 2), given_up)

    troubles = HEALING + CRASHES + LASTING
    faults = [fault(troubles + CANCELS * (not torch), ["program"] * 3 + ["submission"])]
    if faults[0].kind not in CANCELS and dice.random() < 0.35:
        later = [kind for kind in troubles if kind != "gpu-at-start"] + ["cancel-job", "terminate"]
        faults.append(fault(later, ["program", "failure"]))
    shape = SHAPES[seed // TORCH_EVERY % len(SHAPES)] if torch else "tasks"
    return Job(seed, shape, torch, dice.choice(list(SITES)), working, faults)


class Run:
    def __init__(self, build: Path, job: Job, ours: bool) -> None:
        self.job, self.over, self.at_cancel, self.state = job, False, None, ""
        self.met = [each for each in job.faults if each.kind == "gpu-at-start"]
        self.nodes = job.working + len(job.faults) * ours
        options = ["--gpus", "1", "--owner", str(os.getpid()), "--prefix", f"{build}/prefix"]
        options += ["--sim", f"{build}/tests/sim/lib", *SITES[job.site]]
        # With a longer MessageTimeout than usual, Slurm drains nodes that wait for a dead one.
        options += ["--conf", "MessageTimeout=10", "--conf", "SlurmdTimeout=60"]
        self.cluster = Cluster(f"chaos-{os.getpid()}-{job.seed}", self.nodes + 1, options)
        self.submit(ours)

    def submit(self, ours: bool) -> None:
        job, home = self.job, self.cluster.home
        bad = [f"flip_kernel@{each.node}" for each in job.faults if each.kind == "gpu-at-start"]
        python, backend = ("python", "torch") if job.torch else ("/usr/bin/python3", "sockets")
        (home / "job").write_text(JOB.format(shape=job.shape, python=python, backend=backend))
        (home / "bad-gpus").write_text("".join("," + each for each in bad))
        (home / "events").touch()
        flags = f"-N{self.nodes} --ntasks-per-node=1 --gres=gpu:1 --no-kill --requeue"
        if ours:
            flags += f" --ddp-spares={len(job.faults)} --ddp-restarts=3 --ddp-grace=2"
            flags += f" --ddp-timeout=outage:{OUTAGE},arrival:{10 * OUTAGE}"
        variables = ["LD_LIBRARY_PATH=/mnt/sim", "DDP_SIM_FAULTS=" + "".join(bad)]
        flags += " --open-mode=append --output=log job"
        self.cluster("run", "env", *variables, "sbatch", *flags.split(), check=True)

    def has_come(self, moment: str) -> bool:
        if moment == "program":
            return bool(self.cluster.read("checkpoint"))
        return moment == "submission" or "the step has failed" in self.cluster.read("log")

    def attempts(self) -> list[str]:
        return [key for key, _ in itertools.groupby(self.cluster.read("writes").split())]

    def befall(self, fault: Fault) -> None:
        while not self.over and not self.has_come(fault.after):
            time.sleep(0.1)
        time.sleep(fault.delay)
        if not self.over and fault not in self.met:
            self.met.append(fault)
            inject(self.cluster, fault)
        if not self.over and fault.kind in CANCELS:
            self.at_cancel = self.cluster.read("log").count("starting the step again")

    def await_end(self, seconds: float) -> bool:
        """False if the job still holds its nodes. One that Slurm has requeued may lack them."""
        for fault in self.job.faults:
            threading.Thread(target=self.befall, args=[fault], daemon=True).start()
        start = ran = asked = time.monotonic()
        while not self.over and time.monotonic() < start + seconds:
            time.sleep(0.3)
            self.over = bool(self.cluster.read("status"))
            if time.monotonic() > asked + 4:
                state = self.state = self.cluster(
                    "root", "login", "squeue", "-ho%T", "-tall"
                ).strip()
                asked = time.monotonic()
                ran = asked if state in ("RUNNING", "") else ran
                ended = state in ("CANCELLED", "FAILED", "NODE_FAIL", "COMPLETED")
                self.over |= ended or asked > ran + PENDING_SECONDS
        ended, self.over = self.over, True
        self.log, self.order = self.cluster.read("log"), self.attempts()
        self.status = self.cluster.read("status").strip()
        self.finished = self.status == "0"
        self.cluster("stop")
        return ended


def blamed_nodes(log: str) -> set[str]:
    nodes = r"(n\d|n\[[-,\d]+\])"
    before = (
        rf"(?:the place of|culprit is|leave out) {nodes}|--exclude={nodes}|{nodes} cannot serve"
    )
    lists = "".join("".join(found) for found in re.findall(before, log))
    ranges = re.findall(r"(\d)(?:-(\d))?", lists)
    return {f"n{n}" for low, high in ranges for n in range(int(low), int(high or low) + 1)}


def judge(build: Path, job: Job) -> tuple[list[str], list[str]]:
    """What is wrong with the run, and what else is to be counted."""
    run = Run(build, job, ours=True)
    wrong = [] if run.await_end(HANG_SECONDS) else ["hung"]
    (build / "chaos-logs" / f"{job.seed}.log").write_text(run.log)
    planned, job = job, replace(job, faults=list(run.met))  # a fault's moment may never come
    if len(run.order) != len(set(run.order)):
        wrong.append("ran twice at once")
    guilty = {each.node for each in job.faults if each.kind in [*LASTING, *LOSSES, "short-outage"]}
    if blamed_nodes(run.log) - guilty:
        wrong.append("blamed a healthy node")
    if run.at_cancel is not None and run.log.count("starting the step again") > run.at_cancel:
        wrong.append("started after a cancel")

    facts = ["finished"] * run.finished + ["PyTorch"] * job.torch
    facts += ["had two faults"] * (len(job.faults) > 1) + ["cancelled"] * job.has(CANCELS)
    facts += ["met no fault"] * (not job.faults)
    facts += ["lost the batch host"] * job.has(LOSSES, "n1")
    facts += ["restarted"] * (len(run.order) > 1) + ["took a spare"] * ("the spare" in run.log)
    facts += ["requeued"] * ("was requeued" in run.log)
    if run.finished or job.has(CANCELS):
        return wrong, facts
    facts.append("did not finish")
    facts += [f"ended as {run.state}"] * (not run.status)
    if len(job.faults) <= 1 and not job.has(LOSSES, "n1"):
        wrong.append("did not outlive one fault")
    control = Run(build, planned, ours=False)
    control.await_end(CONTROL_SECONDS)
    return wrong + ["finishes without our options"] * control.finished, facts


def main() -> None:
    build, (runs, first, at_once) = Path(sys.argv[1]), map(int, sys.argv[2:])
    (build / "chaos-logs").mkdir(exist_ok=True)
    counts: collections.Counter[str] = collections.Counter(wrong=0)

    def run(seed: int) -> None:
        job, start = choose(seed), time.monotonic()
        wrong, facts = judge(build, job)
        counts.update(facts + wrong + ["wrong"] * bool(wrong))
        line = f"{'WRONG' if wrong else 'ok'} {job}: {', '.join(wrong + facts)}"
        print(f"{line}; {time.monotonic() - start:.0f} s\n", end="", flush=True)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(run, range(first, first + runs)))
    print(f"{runs} jobs on Slurm {SLURM}:", ", ".join(f"{n} {what}" for what, n in counts.items()))
    sys.exit(counts["wrong"] > 0)


main()

"""What can befall a job in scripts/chaos, and the cluster that it runs on."""

import contextlib
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HARNESS = Path(__file__).resolve().parent.parent / "cluster/cluster"
OUTAGE = 10  # the longest that the jobs are told to sit out, in place of a minute

HEALING = ["short-outage", "long-outage", "controller-away", "slurmd-stopped"]
CRASHES = ["crash", "kill-rank"]
LASTING = ["gpu", "gpu-at-start", "xid", "power-off", "power-off", "cut-off", "drop-large"]
CANCELS = ["cancel-job", "cancel-step", "terminate"]
LOSSES = ["power-off", "cut-off", "long-outage"]


@dataclass
class Fault:
    kind: str
    node: str
    after: str  # "submission", "program" or "failure"
    delay: float
    given_up_after: float | None  # by Slurm; otherwise at its own timeout

    def __str__(self) -> str:
        return f"{self.kind} {self.node} {self.delay:.1f} s after {self.after}"


class Cluster:
    def __init__(self, name: str, nodes: int, options: list[str]) -> None:
        self.name = name
        self.hosts = ["login"] + [f"n{number + 1}" for number in range(nodes)]
        self("start", "--nodes", str(nodes), *options, check=True)
        self.home = Path(self("dir").strip())

    def __call__(self, command: str, *words: str, check: bool = False) -> str:
        """The output of a command of the harness; "" if that hangs on a fault."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return subprocess.run(
                [HARNESS, command, self.name, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
                check=check,
            ).stdout
        return ""

    def read(self, name: str) -> str:
        try:
            return (self.home / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def pause_daemon(self, host: str, pid_file: str, seconds: float) -> None:
        pid = self("root", host, "cat", pid_file).strip()
        self("root", host, "kill", "-STOP", pid)
        time.sleep(seconds)
        self("root", host, "kill", "-CONT", pid)

    def cut_off(self, node: str) -> None:
        rules = "add table inet chaos"
        for hook, way in ("input", "iif"), ("output", "oif"):
            rules += f"; add chain inet chaos {hook} {{ type filter hook {hook} priority 0; }}"
            rules += f"; add rule inet chaos {hook} {way} eth0 drop"
        self("root", node, "nft", rules)

    def signal_srun(self) -> None:
        found = re.findall(r"^(\d+) \S+ \S*(?:srun|ddp-relaunch) .*train", self("ps"), re.M)
        for pid in found[:1]:
            self("root", "login", "kill", pid)


def crash(cluster: Cluster, node: str) -> None:
    (cluster.home / f"crash.{node}").touch()


def inject(cluster: Cluster, fault: Fault) -> None:
    """Returns when the fault has healed, or has done all that it does."""
    node, kind = fault.node, fault.kind
    if kind == "gpu":
        with (cluster.home / "bad-gpus").open("a") as file:
            file.write(f",flip_kernel@{node}")
    elif kind == "xid":
        with (cluster.home / "events").open("a") as file:
            file.write(f"{node} * xid 48\n")
    elif kind in ("power-off", "drop-large"):
        cluster("fault", kind, node)
    elif kind == "cut-off" or kind.endswith("outage"):
        cluster.cut_off(node)
    elif kind == "controller-away":
        cluster.pause_daemon("login", "/run/slurmctld.pid", OUTAGE)
    elif kind == "slurmd-stopped":
        cluster.pause_daemon(node, f"/run/spool/{node}.pid", OUTAGE * 0.75)
    elif kind == "kill-rank" and cluster.read(f"pid.{node}"):
        cluster("root", "login", "kill", "-KILL", cluster.read(f"pid.{node}"))
    elif kind == "cancel-job":
        cluster("run", "scancel", "1")
    elif kind == "cancel-step":
        cluster("run", "scancel", "1." + cluster.read("writes").split(".")[-1].strip())
    elif kind == "terminate":
        cluster.signal_srun()

    if kind in ("crash", "gpu", "xid", "drop-large"):
        crash(cluster, node)
    if kind.endswith("outage"):
        time.sleep(OUTAGE * (0.6 if kind == "short-outage" else 2))
        cluster("root", node, "nft", "delete table inet chaos")
    if kind in ("power-off", "cut-off") and fault.given_up_after is not None:
        time.sleep(fault.given_up_after)
        cluster("root", "login", "scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=x")

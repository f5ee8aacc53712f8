"""The benchmark's rows: each figure beside its baseline, and its target. Run it with bench/run."""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import BUILD, SOURCE, Cluster, Row, cluster, medians, milliseconds
from watch import watch

LAYOUT = "-N4 --ntasks-per-node=8"
FIRST_ALLREDUCE = "/mnt/src/bench/first_allreduce.py"


def launch(repeats: int) -> Iterator[Row]:
    with (
        cluster(4, plugin=False) as bare,
        cluster(4) as usual,
        cluster(4, settings="bootstrap=direct") as direct,
    ):
        plain, pmix, off, roll_call, by_direct, checked = medians(
            6 * repeats,
            [
                milliseconds(bare, f"srun {LAYOUT} true"),
                milliseconds(bare, f"srun {LAYOUT} --mpi=pmix true"),
                milliseconds(usual, f"srun {LAYOUT} true"),
                milliseconds(usual, f"srun {LAYOUT} --ddp=on --ddp-check=off true"),
                milliseconds(direct, f"srun {LAYOUT} --ddp=on --ddp-check=off true"),
                milliseconds(usual, f"srun {LAYOUT} --ddp=on true"),
            ],
        )
    yield Row(
        "Plugin installed, `--ddp` off, 4 x 8; against no plugin", off, plain, "ms", most=1.03
    )
    yield Row("`--ddp-check=off`, 4 x 8; against `--mpi=pmix`", roll_call, pmix, "ms", most=1.15)
    yield Row("The same, `bootstrap=direct`; against plain srun", by_direct, plain, "ms", most=1.4)
    yield Row("Default host check, 4 x 8; against `--mpi=pmix`", checked, pmix, "ms", most=1.3)


def pytorch(repeats: int) -> Iterator[Row]:
    static = (
        "exec torchrun --nnodes=2 --nproc-per-node=2 --node-rank=$SLURM_NODEID "
        f"--master-addr=n1 --master-port=29500 {FIRST_ALLREDUCE}"
    )
    commands: list[str | list[str]] = [
        f"srun -w n1,n2 --ntasks-per-node=2 --ddp=on python {FIRST_ALLREDUCE}",
        ["srun", "-w", "n1,n2", "-c2", "sh", "-c", static],
        f"ddp-run -n 4 python {FIRST_ALLREDUCE}",
        f"torchrun --standalone --nproc-per-node=4 {FIRST_ALLREDUCE}",
    ]

    def until_first_allreduce(where: Cluster, command: str | list[str]) -> float:
        run = where.run(command)
        ends = [float(time) for time in re.findall(r"reduced at ([0-9.]+);", run.stdout)]
        assert len(ends) == 4, run.stdout
        return max(ends) - run.started

    with cluster(2) as where:
        ours, torchrun, ddp_run, standalone = medians(
            repeats, [partial(until_first_allreduce, where, command) for command in commands]
        )
    yield Row(
        "To a first PyTorch all-reduce, 2 x 2; against torchrun", ours, torchrun, "s", most=0.85
    )
    yield Row(
        "The same, `ddp-run -n 4`; against `--standalone`", ddp_run, standalone, "s", most=0.85
    )


def bandwidth(repeats: int) -> Iterator[Row]:
    def ours(where: Cluster, nodes: int) -> float:
        return float(where.report(f"-N{nodes} --ddp-check=full")["checks"][1]["busbw_gbps"])

    def open_mpi(where: Cluster, nodes: int) -> float:
        # Ranks that spin while they wait would starve each other on shared cores.
        settings = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_mpi_yield_when_idle=1"
        run = where.run(f"env {settings} srun --mpi=pmix -N{nodes} ./mpi_allreduce 64")
        return float(run.stdout.split()[-1])

    with cluster(4) as where:
        source = SOURCE / "bench/allreduce/mpi_allreduce.c"
        subprocess.run(["mpicc", "-O2", "-o", where.home / "mpi_allreduce", source], check=True)
        for nodes in 2, 4:
            figure, baseline = medians(
                repeats, [partial(ours, where, nodes), partial(open_mpi, where, nodes)]
            )
            what = f"Host all-reduce, 64 MiB, {nodes} nodes; against Open MPI"
            yield Row(what, figure, baseline, "GB/s", least=1)


def throttle(repeats: int) -> Iterator[Row]:
    with cluster(2) as where:
        for rate in 200, 1000:
            where.control("fault", "throttle", "n2", f"{rate}mbit")
            [reading] = medians(
                repeats, [lambda: 8000 * float(where.report("-N2")["nodes"][1]["host_gbps"])]
            )
            yield Row(
                "Reading of a throttled link; against its rate", reading, rate, "Mbit/s", 0.9, 1.1
            )
            where.control("fault", "heal")


def faults(repeats: int) -> Iterator[Row]:
    def until_named(where: Cluster) -> float:
        run = where.run("srun -N5 --ddp=on true", status=75)
        assert "--exclude=n3," in run.stderr, run.stderr
        return run.seconds

    with cluster(5) as where:
        for what, fault in ("a cut link", "cut n2 n3"), ("lost large packets", "drop-large n3"):
            where.control("fault", *fault.split())
            [seconds] = medians(min(repeats, 3), [partial(until_named, where)])
            yield Row(
                f"From srun's start to its end on {what}, 5 nodes", seconds, None, "s", most=10
            )
            where.control("fault", "heal")


def nccl_faults(repeats: int) -> Iterator[Row]:
    def until_named(where: Cluster, fault: str) -> float:
        stand_ins = f"env LD_LIBRARY_PATH=/mnt/build/tests/sim/lib DDP_SIM_FAULTS={fault}@n2:1"
        step = "srun -N3 --gres=gpu:2 --ntasks-per-node=2 --ddp=on --ddp-timeout=gpu:30 true"
        run = where.run(f"{stand_ins} {step}", status=75)
        assert "--exclude=n2," in run.stderr, run.stderr
        return run.seconds

    with cluster(3, gpus=2) as where:
        for what, fault, waited in (
            ("an error in NCCL's start", "nccl_init_error", 0),
            ("a hang in NCCL's start, with a `gpu` timeout of 30 s", "hang_nccl_init", 30),
            ("a hang in a collective, with the same", "hang_collective", 30),
        ):
            [seconds] = medians(min(repeats, 3), [partial(until_named, where, fault)])
            title = f"The same on {what}, 3 x 2 simulated GPUs"
            yield Row(title, seconds, None, "s", most=waited + 45)


def spares(repeats: int) -> Iterator[Row]:
    script = """#!/bin/sh
#SBATCH --ddp=on --gres=gpu:1 --open-mode=append --output=log --ddp-report=report-%j-%s.json
export LD_LIBRARY_PATH=/mnt/build/tests/sim/lib DDP_SIM_FAULTS=flip_kernel@n2
date +'began %s.%N'
srun date +'ran %s.%N'
"""

    def until_running(where: Cluster, flags: str) -> tuple[float, float]:
        """From the first srun's start to the program's, and how much of that the checks took."""
        where.run(["sh", "-c", "rm -f log report-*"])
        where.run(f"sbatch --wait {flags} job.sh")
        log = (where.home / "log").read_text()
        began, ran = (re.findall(rf"^{word} ([0-9.]+)$", log, re.M) for word in ("began", "ran"))
        assert len(ran) == 4, log
        reports = [json.loads(path.read_text()) for path in where.home.glob("report-*")]
        return max(map(float, ran)) - float(began[0]), sum(each["seconds"] for each in reports)

    with cluster(5) as where:
        (where.home / "job.sh").write_text(script)
        runs = [until_running(where, "-N5 --ddp-spares=1 --no-kill") for _ in range(repeats)]
        requeue = statistics.median(
            until_running(where, "-N4 --requeue --ddp-on-fail=requeue")[0]
            for _ in range(min(repeats, 3))
        )
    total = statistics.median(seconds for seconds, _ in runs)
    beyond = statistics.median(seconds - checks for seconds, checks in runs)
    what = "A bad GPU: from srun's start to the program on a spare; against `requeue`"
    yield Row(what, total, requeue, "s", most=1)
    yield Row("Of that, beyond the two checks", beyond, None, "s", most=3)


def recovery(repeats: int) -> Iterator[Row]:
    """With Slurm's default timeouts, and a program that ignores SIGTERM."""
    script = """#!/bin/sh
#SBATCH -N5 --ntasks-per-node=8 --ddp-spares=1 --ddp-restarts=1 --no-kill --output=log
srun sh -c 'test $DDP_RESTART_COUNT = 0 || exec date +"again %s.%N"
    trap "" TERM; touch running.$RANK; until [ -e crash ]; do sleep 0.2; done; exit 1'
"""

    def until_again(fault: str) -> float:
        with cluster(5, more=("--conf", "KillWait=30", "--conf", "MessageTimeout=10")) as where:
            (where.home / "job.sh").write_text(script)
            where.run("sbatch job.sh")
            while len(list(where.home.glob("running.*"))) < 32:
                time.sleep(0.1)
            start = time.time()
            if fault == "crash":
                (where.home / "crash").touch()
            else:
                where.control("fault", fault, "n2")
            while time.time() < start + 400:
                starts = re.findall(r"^again ([0-9.]+)$", (where.home / "log").read_text(), re.M)
                if len(starts) == 32:
                    return max(map(float, starts)) - start
                time.sleep(0.2)
            raise SystemExit((where.home / "log").read_text())

    crash = statistics.median(until_again("crash") for _ in range(repeats))
    yield Row(
        "From a crash of all 4 x 8 ranks to the program's new start", crash, None, "s", most=5
    )
    power = until_again("power-off")
    yield Row("From a node's power loss to that, once", power, None, "s", most=90)


def nodes(repeats: int) -> Iterator[Row]:
    with cluster(64) as where:
        plain_16, ours_16, plain_64, ours_64 = medians(
            repeats,
            [
                milliseconds(where, f"srun -N{count} --ddp={state} true")
                for count in (16, 64)
                for state in ("off", "on")
            ],
        )
    what = "Time added for each node, at 64 nodes; against 16"
    yield Row(what, (ours_64 - plain_64) / 64, (ours_16 - plain_16) / 16, "ms", most=1.5)


def memory(repeats: int) -> Iterator[Row]:
    command = ["srun", *LAYOUT.split(), "--ddp=on", "--ddp-check=full", "sh", "-c"]
    command.append("grep VmHWM /proc/$(pgrep -x ddp-agent -g 0)/status")
    with cluster(4) as where:
        lines = [line for _ in range(repeats) for line in where.run(command).stdout.splitlines()]
    peak = max(int(line.split()[1]) for line in lines)
    yield Row(
        "Peak memory of any agent, 4 x 8, `--ddp-check=full`", peak / 1024, None, "MiB", most=32
    )


def scale(repeats: int) -> Iterator[Row]:
    results: dict[int, list[dict[str, float]]] = {200: [], 2048: []}
    with cluster(1, plugin=False) as where:
        for _ in range(repeats):
            for count, runs in results.items():
                run = where.run(f"/mnt/build/bench/scale/ddp-bench-scale {count} report.json")
                runs.append(json.loads(run.stdout))
                assert runs[-1]["status"] == 0, run.stderr

    def median(count: int, figure: str) -> float:
        return statistics.median(run[figure] for run in results[count])

    yield Row(
        "Verdict for 2,048 simulated agents of 8", median(2048, "seconds"), None, "s", most=0.75
    )
    yield Row("Peak memory of rank 0 there", median(2048, "peak_mib"), None, "MiB", most=64)
    for what, figure, unit, factor in (
        ("time", "seconds", "ms", 1000),
        ("memory", "peak_mib", "KiB", 1024),
    ):
        large, small = (median(count, figure) * factor / count for count in (2048, 200))
        yield Row(f"Its {what} for each agent; against 200 agents", large, small, unit, most=1.5)


def reports(repeats: int) -> Iterator[Row]:
    """Each is of its own job, on 3 of 2,000 nodes, and one in a hundred blames a node."""
    samples = SOURCE / "tests/tools/reports"
    healthy, bad = ((samples / f"0.3.0-{name}.json").read_text() for name in ("pass", "bad-gpu"))

    def read(folder: str) -> tuple[float, float]:
        command = [str(BUILD / "prefix/bin/ddp-doctor"), "report", "--json", folder]
        run = subprocess.run(["time", "-f%e %M", *command], capture_output=True, check=True)
        assert json.loads(run.stdout)["reports"] == 100_000
        seconds, kib = run.stderr.split()
        return float(seconds), int(kib) / 1024

    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for job in range(100_000):
            text = re.sub(r'"job": "\d+"', f'"job": "{job}"', healthy if job % 100 else bad)
            for place in 1, 2, 3:
                text = text.replace(f'"n{place}', f'"gpu{(3 * job + place) % 2000}')
            Path(folder, f"{job}.0.json").write_text(text)
        seconds, mib = zip(*(read(folder) for _ in range(min(repeats, 3))), strict=True)
    what = "`ddp-doctor report` on a folder of 100,000 reports"
    yield Row(what, statistics.median(seconds), None, "s", most=10)
    yield Row("Its peak memory", max(mib), None, "MiB", most=32)


def drain(repeats: int) -> Iterator[Row]:
    def until_drained(where: Cluster) -> float:
        root = partial(where.control, "root")
        run = where.run("srun -w n1 --gres=gpu:1 true", status=75)
        while "drain" not in root("login", "sinfo", "-h", "-n", "n1", "-o", "%T"):
            assert time.time() < run.started + 120
        seconds = time.time() - run.started - run.seconds
        root("n1", "sh", "-c", "flock /run/spank-ddp.n1.lock rm /run/spank-ddp.n1.prompts-of.*")
        root("login", "scontrol", "update", "NodeName=n1", "State=RESUME")
        return seconds

    with cluster(2, settings="default=check drain=1", gpus=8) as where:
        cache = str(where.home / "ld.so.cache")
        where.control("root", "n1", "ldconfig", "-X", "-C", cache, "/mnt/build/tests/sim/lib")
        where.control("root", "n1", "mount", "--bind", cache, "/etc/ld.so.cache")
        where.control("root", "n1", "sh", "-c", "echo flip_kernel >/dev/shm/ddp-sim-faults")
        [seconds] = medians(min(repeats, 3), [partial(until_drained, where)])
    yield Row("From a job's end to the drain, 8 simulated GPUs", seconds, None, "s", most=60)


def gpu(_repeats: int) -> Iterator[Row]:
    print(flush=True)
    subprocess.run(["make", "-s", "-C", BUILD, "bench-gpu"], check=True)
    yield from ()


GROUPS = {
    group.__name__: group
    for group in (
        launch,
        pytorch,
        bandwidth,
        throttle,
        faults,
        nccl_faults,
        spares,
        recovery,
        nodes,
        memory,
        scale,
        watch,
        reports,
        drain,
        gpu,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--repeats", type=int, default=7, help="launch takes six times as many")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    print("| What | Ours | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|")
    for name in arguments.groups or GROUPS:
        for row in GROUPS[name](arguments.repeats):
            print(row, flush=True)


if __name__ == "__main__":
    main()

"""What watching costs: the agent beside a step, its start and end, and a supervisor of many."""

import json
import statistics
import subprocess
from collections.abc import Iterator

from harness import BUILD, Row, cluster, medians, milliseconds

SECONDS = 70  # so that the search for the ranks' children, once a minute, is in it
CGROUPS = ("--constrain-devices", "--conf", "ProctrackType=proctrack/cgroup")
EXIT_UNSUPPORTED = 77


def beside_a_step(doing: str) -> Iterator[Row]:
    with cluster(2, gpus=8) as where:
        run = where.run(
            "env LD_LIBRARY_PATH=/mnt/build/tests/sim/lib srun --ddp=on -N2 --ntasks-per-node=8 "
            f"--gres=gpu:8 /usr/bin/python3 /mnt/src/bench/watch_rank.py {SECONDS} {doing}"
        )
    uses = [json.loads(line) for line in run.stdout.splitlines()]

    def most(figure: str) -> float:
        return max(float(use[figure]) for use in uses)

    what = f"An agent beside 8 ranks that {doing}, each with 32 threads and 4 children"
    for title, period in (
        (f"{what}: CPU in the first {SECONDS} s", "first"),
        (f"The same in the third {SECONDS} s", "last"),
    ):
        yield Row(title, most(period), None, "% of a core", most=0.1)
    yield Row("Its peak memory", most("peak_mib"), None, "MiB", most=8)
    if doing == "idle":
        return
    what = "Its child `ddp-nvml`, on the stand-in NVML"
    yield Row(f"{what}: CPU", most("nvml"), None, "% of a core")
    yield Row("Its peak memory", most("nvml_peak_mib"), None, "MiB")


def start_and_end(repeats: int, what: str, nodes: int, options: tuple[str, ...]) -> Iterator[Row]:
    command = f"srun -N{nodes} --ntasks-per-node=8 --ddp=on --ddp-check=off"
    with cluster(nodes, more=options) as where:
        for program, case in (("true", "at once"), ("sleep 0.3", "after 0.3 s")):
            on, off = medians(
                4 * repeats,
                [
                    milliseconds(where, f"{command} --ddp-watch={x} {program}")
                    for x in ("on", "off")
                ],
            )
            step = f"{nodes} x 8 that end {case}, {what}"
            yield Row(f"A step of {step}; against `--ddp-watch=off`", on, off, "ms", most=1.05)


def supervisor_of_many(repeats: int) -> Iterator[Row]:
    """Its CPU time is taken over 52 s, in which it asks all nodes twice."""
    command = "/mnt/build/bench/scale/ddp-bench-agents /mnt/build/supervisor/ddp-supervisor 2048 52"
    with cluster(1, plugin=False) as where:
        runs = [json.loads(where.run(command).stdout) for _ in range(min(repeats, 3))]
    for what, figure, unit, most in (
        ("The supervisor of 2,048 simulated nodes: CPU", "percent", "% of a core", 2),
        ("One of its 16,384 ranks hangs: from the deadline until it is named", "seconds", "s", 1),
        ("Its peak memory", "peak_mib", "MiB", 64),
    ):
        yield Row(what, statistics.median(run[figure] for run in runs), None, unit, most=most)


def tap(repeats: int) -> Iterator[Row]:
    command = [BUILD / "bench/tap/ddp-bench-tap", BUILD / "gpu/tap/libddp-tap.so"]
    costs = [float(subprocess.check_output(command)) for _ in range(repeats)]
    yield Row("What the tap adds to a collective", statistics.median(costs), None, "ns", most=100)


def watch(repeats: int) -> Iterator[Row]:
    yield from tap(repeats)
    yield from beside_a_step("idle")
    yield from beside_a_step("enqueue")
    yield from start_and_end(repeats, "`proctrack/linuxproc`", 4, ())
    try:
        yield from start_and_end(repeats, "`proctrack/cgroup`", 4, CGROUPS)
    except subprocess.CalledProcessError as error:
        if error.returncode != EXIT_UNSUPPORTED:
            raise
    yield from supervisor_of_many(repeats)

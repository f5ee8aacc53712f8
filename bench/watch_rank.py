"""watch_rank.py SECONDS idle|enqueue - a rank with many threads and children, as a trainer has.

With "enqueue" it tells the tap of twenty collectives a second, as NCCL would.
It runs for three periods of that many seconds. The first on each node then prints, as JSON,
what the node's agent has used in the first period and in the last, and its child in all.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

PERIODS = 3


def find(program: str) -> int:
    return int(subprocess.check_output(["pgrep", "-g", "0", "-x", program]))


def cpu_seconds(pid: int) -> float:
    """The process's own clock counts its threads too, and in nanoseconds."""
    return time.clock_gettime(~pid << 3 | 2)


def enqueue() -> None:
    table = ctypes.cast(
        ctypes.CDLL(os.environ["NCCL_PROFILER_PLUGIN"]).ncclProfiler_v4,
        ctypes.POINTER(ctypes.c_void_p),
    )
    word, comm = ctypes.c_long, ctypes.c_void_p()
    init, start = (ctypes.CFUNCTYPE(word, *[word] * n)(table[at]) for at, n in ((1, 8), (2, 3)))
    unused = word()
    place = (2, int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]))
    init(ctypes.addressof(comm), ctypes.addressof(unused), 0, 1, *place, 0)
    event = (word * 12)(2)
    while True:
        time.sleep(0.05)
        start(comm.value, ctypes.addressof(unused), ctypes.addressof(event))


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


seconds = float(sys.argv[1])
if sys.argv[2] == "enqueue":
    threading.Thread(target=enqueue, daemon=True).start()
agent = find("ddp-agent")
readings = [cpu_seconds(agent)]
for _ in range(32):
    threading.Thread(target=time.sleep, args=(PERIODS * seconds,), daemon=True).start()
children = [subprocess.Popen(["sleep", str(PERIODS * seconds)]) for _ in range(4)]

if os.environ["SLURM_LOCALID"] == "0":
    for _ in range(PERIODS):
        time.sleep(seconds)
        readings.append(cpu_seconds(agent))
    nvml = find("ddp-nvml")
    use = {
        "first": 100 * (readings[1] - readings[0]) / seconds,
        "last": 100 * (readings[-1] - readings[-2]) / seconds,
        "peak_mib": peak_mib(agent),
        "nvml": 100 * cpu_seconds(nvml) / (PERIODS * seconds),
        "nvml_peak_mib": peak_mib(nvml),
    }
    print(json.dumps(use))
for child in children:
    child.wait()

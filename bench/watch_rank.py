"""watch_rank.py SECONDS idle|enqueue - a rank with many threads and children, as a trainer has.

With "enqueue" it tells the tap of twenty collectives a second, as NCCL would.
The first on each node then prints, as JSON, what the node's agent and its child have used
since the rank began.
"""

import ctypes
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path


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


seconds = float(sys.argv[1])
if sys.argv[2] == "enqueue":
    threading.Thread(target=enqueue, daemon=True).start()
for_the_check = {"ddp-agent": cpu_seconds(find("ddp-agent")), "ddp-nvml": 0.0}
for _ in range(32):
    threading.Thread(target=time.sleep, args=(seconds,), daemon=True).start()
for child in [subprocess.Popen(["sleep", str(seconds)]) for _ in range(4)]:
    child.wait()

if os.environ["SLURM_LOCALID"] == "0":
    for program, before in for_the_check.items():
        pid = find(program)
        used = cpu_seconds(pid) - before
        status = Path(f"/proc/{pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(json.dumps({"program": program, "percent": 100 * used / seconds, "peak_mib": peak}))

"""watch_rank.py SECONDS - a rank that idles with many threads and children, as a trainer has them.

The first on each node then prints, as JSON, what the node's agent and its child have used
since the rank began.
"""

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


seconds = float(sys.argv[1])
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

"""watch_rank.py SECONDS - a rank that idles with many threads and children, as a trainer has them.

The first on each node then prints, as JSON, what the node's agent and its child have used.
"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

seconds = float(sys.argv[1])
for _ in range(32):
    threading.Thread(target=time.sleep, args=(seconds,), daemon=True).start()
for child in [subprocess.Popen(["sleep", str(seconds)]) for _ in range(4)]:
    child.wait()

if os.environ["SLURM_LOCALID"] == "0":
    for program in ("ddp-agent", "ddp-nvml"):
        pid = subprocess.check_output(["pgrep", "-g", "0", "-x", program], text=True).strip()
        # The process's own clock counts its threads too, and in nanoseconds.
        used = time.clock_gettime(~int(pid) << 3 | 2)
        status = Path(f"/proc/{pid}/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(json.dumps({"program": program, "percent": 100 * used / seconds, "peak_mib": peak}))

"""Times commands inside a test cluster, so that entering the cluster is not part of any figure.

Reads one JSON command line after another, and answers each with one line of JSON.
"""

import json
import subprocess
import sys
import time


def wait_until_idle() -> None:
    """A job that is still completing would make the next one queue."""
    deadline = time.monotonic() + 60
    while subprocess.check_output(["squeue", "-h"]) and time.monotonic() < deadline:
        time.sleep(0.05)


def main() -> None:
    for line in sys.stdin:
        wait_until_idle()
        started = time.time()
        done = subprocess.run(
            json.loads(line), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
        )
        answer = {
            "started": started,
            "seconds": time.time() - started,
            "status": done.returncode,
            "stdout": done.stdout,
            "stderr": done.stderr,
        }
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()

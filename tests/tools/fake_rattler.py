"""What conda_install.py uses of rattler. Each install takes its outcome from $SCRATCH/outcomes."""

import atexit
import os
import signal
from pathlib import Path
from unittest.mock import AsyncMock, MagicMock

Gateway = MatchSpec = VirtualPackage = MagicMock()
solve = AsyncMock()


def crash(when):
    print("crashing while", when, flush=True)
    os.kill(os.getpid(), signal.SIGSEGV)


async def install(records, prefix, cache_dir, show_progress):
    outcomes = Path(os.environ["SCRATCH"], "outcomes")
    outcome, _, rest = outcomes.read_text().partition("\n")
    outcomes.write_text(rest)
    cache_dir.mkdir(parents=True)
    if outcome == "no_network":
        raise OSError("connection reset")
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin/python").symlink_to("/bin/false" if outcome == "broken" else "/bin/true")
    if outcome == "crash_halfway":
        crash("linking")
    if outcome == "crash_at_exit":
        atexit.register(crash, "shutting down")

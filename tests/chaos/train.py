"""Ranks that work in lockstep and resume from a checkpoint: on PyTorch, or on plain sockets.

A rank fails when the file "crash.NODE" appears. All the while, each notes in "writes" which
step it belongs to, as a program that logs or saves would.
"""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

STEPS = 24
ATTEMPT = f"{os.environ.get('SLURM_RESTART_COUNT', 0)}.{os.environ['SLURM_STEP_ID']}"
RANK = int(os.environ.get("RANK", os.environ["SLURM_PROCID"]))
SIZE = int(os.environ.get("WORLD_SIZE", os.environ["SLURM_NTASKS"]))
NODE = socket.gethostname()


def write_and_obey() -> None:
    with open("writes", "a", buffering=1) as writes:
        while True:
            writes.write(f"{ATTEMPT}\n")
            try:
                os.unlink(f"crash.{NODE}")
                os._exit(1)
            except FileNotFoundError:
                time.sleep(0.2)


def sum_by_torch() -> Callable[[int], int]:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo", rank=RANK, world_size=SIZE)

    def add(number: int) -> int:
        tensor = torch.tensor(number)
        dist.all_reduce(tensor)
        return int(tensor)

    return add


def sum_by_sockets() -> Callable[[int], int]:
    port = int(os.environ["MASTER_PORT"])
    links = []
    if RANK == 0:
        with socket.create_server(("", port)) as server:
            links = [server.accept()[0].makefile("rw") for _ in range(SIZE - 1)]
    deadline = time.monotonic() + 60
    while RANK > 0 and not links:
        try:
            links = [socket.create_connection((os.environ["MASTER_ADDR"], port)).makefile("rw")]
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)

    def add(number: int) -> int:
        if RANK == 0:
            number += sum(int(link.readline()) for link in links)
        for link in links:
            print(number, file=link, flush=True)
        return number if RANK == 0 else int(links[0].readline())

    return add


def main() -> None:
    add = sum_by_torch() if sys.argv[1] == "torch" else sum_by_sockets()
    threading.Thread(target=write_and_obey, daemon=True).start()
    Path(f"pid.{NODE}").write_text(str(os.getpid()))
    checkpoint = Path("checkpoint")
    first, total = map(int, checkpoint.read_text().split()) if checkpoint.exists() else (0, 0)
    add(0)  # all have read it
    for step in range(first, STEPS):
        total += add(step)
        if RANK == 0:
            Path("draft").write_text(f"{step + 1} {total}")
            Path("draft").replace(checkpoint)
        time.sleep(0.25)
    add(0)
    os._exit(0 if total == SIZE * sum(range(STEPS)) else 3)


main()

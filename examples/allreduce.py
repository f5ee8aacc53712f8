"""The smallest distributed program: every rank learns the sum of all ranks.

It needs only Python, and finds its peers as PyTorch's env:// does:

    srun --ddp=on -N3 --ntasks-per-node=2 python3 allreduce.py
"""

import os
import socket
import struct
import sys
import time

NUMBER = struct.Struct("!q")
TIMEOUT_SECONDS = 60


def receive(link: socket.socket) -> int:
    with link.makefile("rb") as stream:
        return int(NUMBER.unpack(stream.read(NUMBER.size))[0])


def sum_as_master(value: int, port: int, world_size: int) -> int:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    with socket.create_server(("", port), family=family, dualstack_ipv6=both) as server:
        links = [server.accept()[0] for _ in range(world_size - 1)]
    total = value + sum(receive(link) for link in links)
    for link in links:
        with link:
            link.sendall(NUMBER.pack(total))
    return total


def connect(host: str, port: int) -> socket.socket:
    """Connects to rank 0, which may start listening later than we start."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return socket.create_connection((host, port))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def sum_as_worker(value: int, host: str, port: int) -> int:
    with connect(host, port) as link:
        link.sendall(NUMBER.pack(value))
        return receive(link)


def main() -> None:
    try:
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    except KeyError as missing:
        sys.exit(f"{missing} is not set: start this with srun --ddp=on, or ddp-run")

    socket.setdefaulttimeout(TIMEOUT_SECONDS)
    total = sum_as_master(rank, port, world_size) if rank == 0 else sum_as_worker(rank, host, port)
    # One write for the whole line, so that the ranks' lines do not mix.
    sys.stdout.write(f"rank {rank} of {world_size} on {socket.gethostname()}: the sum is {total}\n")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Form a world from the env:// variables, as a framework would, with nothing but sockets.

Rank 0 takes MASTER_PORT with a plain bind(), and prints "world of N" once every rank has called.
"""

import os
import socket
import time

PATIENCE = 60


def gather(port: int, size: int) -> None:
    with socket.socket(socket.AF_INET6) as server:
        server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        server.bind(("::", port))
        server.listen(size)
        server.settimeout(PATIENCE)
        ranks = [0]
        while len(ranks) < size:
            with server.accept()[0] as caller, caller.makefile() as stream:
                ranks.append(int(stream.read()))
    if sorted(ranks) != list(range(size)):
        raise SystemExit(f"ranks {ranks} are not a world of {size}")
    print(f"world of {size}")


def call(address: str, port: int, rank: int) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            with socket.create_connection((address, port), PATIENCE) as master:
                master.sendall(str(rank).encode())
            return
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def main() -> None:
    rank, port = int(os.environ["RANK"]), int(os.environ["MASTER_PORT"])
    if rank == 0:
        gather(port, int(os.environ["WORLD_SIZE"]))
    else:
        call(os.environ["MASTER_ADDR"], port, rank)


if __name__ == "__main__":
    main()

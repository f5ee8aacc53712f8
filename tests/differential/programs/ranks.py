#!/usr/bin/python3 -S
"""Ranks that add up their numbers over sockets, and learn who they are as training scripts do.

ranks.py env              from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT
ranks.py slurm            from Slurm's variables alone
ranks.py flags HOST PORT  the same, but told where to meet
ranks.py told RANK SIZE HOST PORT
ranks.py either           from RANK if that is set, and otherwise it works alone
"""

import os
import socket
import subprocess
import sys
import time

PATIENCE = 120


def serve(port: int, size: int) -> int:
    with socket.create_server(("", port)) as server:
        server.settimeout(PATIENCE)
        callers = [server.accept()[0] for _ in range(size - 1)]
    total = sum(int(caller.recv(16)) for caller in callers)
    for caller in callers:
        caller.sendall(b"%d" % total)
        caller.close()
    return total


def call(host: str, port: int, rank: int) -> int:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            with socket.create_connection((host, port), PATIENCE) as master:
                master.sendall(b"%d" % rank)
                return int(master.recv(16))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def train(rank: int, size: int, host: str, port: int) -> None:
    total = call(host, port, rank) if rank else serve(port, size)
    os.write(1, b"rank %d of %d: sum %d\n" % (rank, size, total))


def main(mode: str, *where: str) -> None:
    env = os.environ
    if mode == "either" and "RANK" not in env:
        os.write(1, b"alone\n")
    elif mode in ("env", "either"):
        train(int(env["RANK"]), int(env["WORLD_SIZE"]), env["MASTER_ADDR"], int(env["MASTER_PORT"]))
    elif mode == "told":
        train(int(where[0]), int(where[1]), where[2], int(where[3]))
    else:
        if mode == "slurm":
            command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
            where = (subprocess.check_output(command, text=True).split()[0], "12910")
        train(int(env["SLURM_PROCID"]), int(env["SLURM_NTASKS"]), where[0], int(where[1]))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Calls at one socket of a test cluster's step without the key, in several ways.

Usage: stranger.py HOST:PORT|@NAME DONE_FILE

Prints "dropped" once every rude caller has been hung up on. It then keeps a crowd of silent
callers at the socket until DONE_FILE exists, or for two minutes.
"""

import contextlib
import random
import socket
import sys
import time
from pathlib import Path

PATIENCE = 120
CROWD = 400  # more than any of the step's listeners keeps
GREETING_BYTES = 20

RUDE = {
    "garbage": random.Random(1).randbytes(200),
    "http": b"GET / HTTP/1.1\r\nHost: node\r\nUser-Agent: a port scanner\r\n\r\n",
    "false proof": b"ddn\x01" + bytes(52),
    "oversized": b"\xff" * (4 << 20),
    "half a greeting": b"ddn\x01",
    "silent": b"",
}


def connect(target: str) -> socket.socket:
    if not target.startswith("@"):
        host, port = target.split(":")
        return socket.create_connection((host, int(port)), PATIENCE)
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(PATIENCE)
    link.connect("\0" + target[1:])
    return link


def await_hang_up(name: str, link: socket.socket) -> None:
    heard = b""
    with link, contextlib.suppress(ConnectionError):
        while chunk := link.recv(4096):
            heard += chunk
    if len(heard) > GREETING_BYTES:
        sys.exit(f"the {name} caller was told {len(heard)} bytes")


def main() -> None:
    target, done = sys.argv[1], Path(sys.argv[2])
    links = {}
    for name, data in RUDE.items():
        links[name] = connect(target)
        with contextlib.suppress(ConnectionError):
            links[name].sendall(data)
    for name, link in links.items():
        await_hang_up(name, link)

    crowd = [connect(target) for _ in range(CROWD)]
    print("dropped", flush=True)
    deadline = time.monotonic() + PATIENCE
    while not done.exists() and time.monotonic() < deadline:
        crowd.pop(0).close()
        # Refused once the step has closed its socket, and reset while the crowd is thinned.
        with contextlib.suppress(ConnectionError):
            crowd.append(connect(target))
        if not crowd:
            return
        time.sleep(0.02)


main()

"""Send bytes between two test hosts and say what arrived. It proves the harness's faults.

transfer.py serve PORT               serves until the cluster stops
transfer.py send HOST PORT BYTES     prints "intact MBIT_PER_S", "damaged" or "stalled"
transfer.py try HOST PORT BYTES      the same, but expects a stall and so waits briefly
"""

import socket
import socketserver
import sys
import time

CHUNK = 1 << 20


class Receiver(socketserver.BaseRequestHandler):
    """Reads zeros to the end of the stream, and answers with what it got."""

    def handle(self) -> None:
        total, damaged = 0, False
        start = time.monotonic()
        while data := self.request.recv(CHUNK):
            total += len(data)
            damaged |= data != bytes(len(data))
        rate = total * 8 / 1e6 / (time.monotonic() - start)
        self.request.sendall(b"damaged" if damaged else f"intact {rate:.0f}".encode())


def serve(port: int) -> None:
    with socketserver.ThreadingTCPServer(("", port), Receiver) as server:
        server.serve_forever()


def send(host: str, port: int, size: int, patience: float) -> str:
    try:
        with socket.create_connection((host, port), timeout=patience) as link:
            link.sendall(bytes(size))
            link.shutdown(socket.SHUT_WR)
            return link.recv(100).decode()
    except TimeoutError:
        return "stalled"


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(int(sys.argv[2]))
    else:
        seconds = 30 if sys.argv[1] == "send" else 0.5
        print(send(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), seconds))

#!/usr/bin/env python3
"""syslog.py FILE - listen on /dev/log in the background, and append "uid=N LINE" to the file."""

import os
import socket
import struct
import sys
from pathlib import Path

listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
listener.bind("/dev/log")
Path("/dev/log").chmod(0o666)
log = Path(sys.argv[1])
log.touch()
log.chmod(0o644)
if os.fork():
    sys.exit()
os.closerange(0, 3)
while True:
    line, credentials, _, _ = listener.recvmsg(1 << 16, 64)
    _, uid, _ = struct.unpack("3i", credentials[0][2])
    with log.open("ab") as out:
        out.write(f"uid={uid} ".encode() + line.rstrip(b"\n") + b"\n")

#!/usr/bin/env python3
"""hung_fs.py FOLDER - mount a FUSE file system that takes requests and answers none.

A process whose request has been taken cannot be killed until this one ends. Run it as root.
"""

import ctypes
import os
import struct
import sys

device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
libc = ctypes.CDLL(None, use_errno=True)
if libc.mount(b"hung", sys.argv[1].encode(), b"fuse", 0, options.encode()) != 0:
    sys.exit(f"cannot mount: {os.strerror(ctypes.get_errno())}")

(unique,) = struct.unpack_from("Q", os.read(device, 1 << 20), 8)
init = struct.pack("IIIIHHI", 7, 22, 0, 0, 0, 0, 4096)
os.write(device, struct.pack("IiQ", 16 + len(init), 0, unique) + init)
print("mounted", flush=True)
while True:
    os.read(device, 1 << 20)
